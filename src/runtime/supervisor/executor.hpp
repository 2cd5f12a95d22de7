#pragma once

#include "runtime/supervisor/outcome/attempt.hpp"
#include "runtime/supervisor/placement/placement.hpp"
#include "runtime/supervisor/pool/worker_pools.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// A case that is ready to run: its program, where it runs, and what the model predicts.
struct Task {
  const Case& the_case;
  Program program;
  Placement placement;
  Verdict expect = Verdict::ok;
  Prediction prediction;
  Isolation isolation = Isolation::comms;
  std::optional<std::uint64_t> skew_seed;  ///< of the next run
  bool recoverable = false;                ///< as can_recover() says
};

/// Runs one task at a time under the watchdog, and keeps workers and communicators warm where that is safe.
/// A worker that has recovered from a faulty program takes only further faulty ones.
/// Destroying a communicator takes half a second. So a worker leaves used ones idle, and is replaced once it
/// holds too many.
class Executor {
 public:
  Executor(const RunOptions& options, WorkerPools& pools) : options_(options), pools_(pools) {}

  /// Runs the task once, and meanwhile starts workers for `standbys`, the later tasks that need fresh ones.
  Attempt attempt(const Task& task, const std::vector<Placement>& standbys);
  /// Ends the live workers, so that the next attempt gets fresh ones. Returns their last output.
  std::string retire();
  /// The signal or the pool's alarm that stops the suite. It is empty while all is well.
  [[nodiscard]] std::string stopped_because() const;

 private:
  /// What makes two communicators interchangeable: where their members run, whether they block, whether one
  /// thread made them, and how many equal ones come before them in their program.
  using CommKey = std::tuple<std::vector<std::pair<int, RankPlacement>>, bool, bool, int>;

  Attempt run(const Task& task, const std::vector<Placement>& standbys, PoolRequest::Exclusivity exclusivity);
  void prepare_workers(const Task& task);
  std::vector<CommUse> plan_comms(const Task& task);
  Assignment make_assignment(const Task& task);
  bool recover(const Task& task, Attempt& attempt);
  Attempt watch(const Task& task, ProgressSnapshot snapshot, bool& needs_replacing);

  const RunOptions& options_;
  WorkerPools& pools_;
  std::vector<WorkerSpecs> live_workers_;  ///< the workers that are alive, by pool
  std::map<CommKey, std::uint32_t> warm_comms_;
  /// Set if the live workers have recovered from a case. It gives the time from which they can take another.
  std::optional<Clock::time_point> recovered_;
  std::uint32_t serials_ = 0;
  std::uint64_t assignments_ = 0;
  bool gpus_are_exclusive_ = traits_of(options_.backend).one_worker_to_a_gpu;
};

}  // namespace scn
