#pragma once

#include <functional>
#include <memory>
#include <span>

#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/model/model.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

class Cluster;

struct RunOptions {
  BackendKind backend = BackendKind::nccl;
  std::string nccl_path;
  std::vector<int> devices;  ///< empty for all
  int ranks = 0;             ///< 0 for the number of GPUs, or 4 if there is only one
  int require_gpus = 0;
  Layout layout = Layout::threads;
  Duration timeout = std::chrono::seconds(10);
  int repeat = 1;
  std::uint64_t max_memory = 0;  ///< bytes for all ranks' buffers; 0 for what is free
  std::uint64_t sim_seed = 0;
  Environment environment;     ///< given to workers besides each case's own
  bool rerun_failures = true;  ///< once, on a fresh worker, to tell intermittent from steady
  /// Called with the workers' process ids when a hang is diagnosed, before anything is stopped.
  std::function<void(const std::vector<int>& pids)> on_hang;

  /// If not empty, these are the only ranks here, and the rest of `ranks` join through NCCL_COMM_ID.
  std::vector<int> own_ranks;
  /// The other supervisors, which must be in serve(). Null for none.
  Cluster* cluster = nullptr;
  /// What every supervisor of a cluster must have been given, such as each scenario's checksum.
  std::map<std::string, std::string> inputs;
};

/// Runs cases in worker processes under the watchdog. It never touches CUDA itself.
class Runner {
 public:
  /// Asks a worker what the stack is. Throws Unavailable or InputError.
  explicit Runner(RunOptions options);
  ~Runner();

  /// The stack and settings, with no results.
  [[nodiscard]] const Report& header() const;

  /// Where the case's ranks would run.
  [[nodiscard]] Deployment deployment(const Case& the_case) const;

  /// Announces all the cases that will run, so that the settings can suit them. It is optional, and throws
  /// now the InputError that run() would.
  void expect_only(std::span<const Case> cases);

  /// Runs a plain all-reduce. If that fails, it looks for what makes it work, notes that in the header,
  /// stops the suite and returns the failure.
  std::optional<Result> triage(std::span<const Case> upcoming = {});

  /// Runs the case `repeat` times and judges it. Workers for the `upcoming` cases may start meanwhile.
  /// A case that is cut short before it has an outcome is a skip.
  Result run(const Case& the_case, std::span<const Case> upcoming = {});

  /// Waits until every worker is gone, or one will not die.
  void finish();

  /// Why nothing more should run (a signal, or a worker that will not die); otherwise empty.
  [[nodiscard]] std::string stopped_because() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What the other supervisors of a cluster do while the first has a Runner. Returns when that is done.
void serve(const RunOptions& options);

}  // namespace scn
