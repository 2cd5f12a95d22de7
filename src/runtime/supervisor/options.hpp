#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/backend/traits.hpp"
#include "runtime/report/result.hpp"
#include "scenarios/program/deployment.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

class Cluster;

/// How to run a suite: what the command line says, apart from the cases.
struct RunOptions {
  BackendKind backend = BackendKind::nccl;
  std::string nccl_path;
  std::vector<int> devices;  ///< empty for all
  int ranks = 0;             ///< 0 for the number of GPUs, or 4 if there is only one
  int require_gpus = 0;
  Layout layout = Layout::threads;
  bool layout_given = false;  ///< by --layout; otherwise a small /dev/shm may change it
  Duration timeout = std::chrono::seconds(10);
  bool timeout_given = false;  ///< by --timeout, which then also bounds a step that may be connecting
  int repeat = 1;
  bool fresh = false;  ///< every run gets a new worker
  /// Run N of a case, counted from 0, delays its ranks by this seed plus N. With no seed, none is delayed.
  std::optional<std::uint64_t> skew_seed;
  bool one_at_a_time = false;    ///< cases on separate GPUs do not run side by side
  std::uint64_t max_memory = 0;  ///< bytes for all ranks' buffers; 0 for what is free
  std::uint64_t sim_seed = 0;
  Environment environment;              ///< given to workers besides each case's own
  bool rerun_failures = true;           ///< once, on a fresh worker, to tell intermittent from steady
  bool fail_fast = false;               ///< no case starts after one has failed
  std::optional<bool> checks_platform;  ///< by default it does, unless there are only a few cases
  double min_bus_bandwidth = 0;         ///< kBandwidthCase fails below this many bytes a second
  FlagValues flags;                     ///< copied to the report
  /// Called with the workers' process ids when a hang is diagnosed, before anything is stopped.
  std::function<void(const std::vector<int>& pids)> on_hang;

  /// If not empty, these are the only ranks here, and the rest of `ranks` join through NCCL_COMM_ID.
  std::vector<int> own_ranks;
  /// The other supervisors, which must be in serve(). Null for none.
  Cluster* cluster = nullptr;
  /// What every supervisor of a cluster must have been given, such as each scenario's checksum.
  std::map<std::string, std::string> inputs;
};

}  // namespace scn
