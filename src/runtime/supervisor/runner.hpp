#pragma once

#include <functional>
#include <memory>

#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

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
};

/// Runs cases in worker processes under the watchdog. It never touches CUDA itself.
class Runner {
 public:
  /// Asks a worker what the stack is. Throws Unavailable or InputError.
  explicit Runner(RunOptions options);
  ~Runner();

  /// The stack and settings, with no results.
  [[nodiscard]] const Report& header() const;

  /// Runs the case `repeat` times and judges it.
  Result run(const Case& the_case);

  /// Why nothing more should run (a signal, or a worker that will not die); otherwise empty.
  [[nodiscard]] std::string stopped_because() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace scn
