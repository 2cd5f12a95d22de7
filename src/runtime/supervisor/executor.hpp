#pragma once

#include "runtime/supervisor/attempt.hpp"
#include "runtime/supervisor/placement.hpp"
#include "runtime/supervisor/sites.hpp"

namespace scn {

/// A case that is ready to run.
struct Task {
  const Case& the_case;
  Program program;
  Placement placement;
  Verdict expect = Verdict::ok;
  Prediction prediction;
  Isolation isolation = Isolation::comms;
};

/// Runs one task at a time under the watchdog, and keeps workers and communicators warm where that is safe.
class Executor {
 public:
  Executor(const RunOptions& options, Sites& sites) : options_(options), sites_(sites) {}

  /// `standbys` are for later tasks that will need fresh workers.
  Attempt attempt(const Task& task, const std::vector<Placement>& standbys);
  /// The next attempt gets fresh workers. Returns the last output of the present ones.
  std::string retire();
  /// A signal, or a site's alarm.
  [[nodiscard]] std::string stopped_because() const;

 private:
  /// Its members' posts, whether it blocks, whether one thread made it, and how many like it come before.
  using CommKey = std::tuple<std::vector<std::pair<int, Post>>, bool, bool, int>;

  Attempt run(const Task& task, const std::vector<Placement>& standbys, Order::Company company);
  void prepare_workers(const Task& task);
  std::vector<CommUse> plan_comms(const Task& task);
  Job make_job(const Task& task);
  Attempt watch(const Task& task, Sighting sighting, bool& worn);

  const RunOptions& options_;
  Sites& sites_;
  std::vector<CrewSpec> crews_;  ///< the workers that are alive, by site
  std::map<CommKey, std::uint32_t> warm_comms_;
  std::uint32_t serials_ = 0;
  std::uint64_t jobs_ = 0;
  bool gpus_are_exclusive_ = false;
};

}  // namespace scn
