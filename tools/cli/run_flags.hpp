#pragma once

#include "cli/command.hpp"
#include "runtime/supervisor/runner.hpp"

namespace scn {

/// What every command that starts workers takes: --backend, --nccl, --ranks, --devices, --layout, --timeout,
/// --repeat, --require-gpus, --max-memory, --sim-seed, --rank and --world-size.
Flags run_flags();
RunOptions run_options(const Arguments& arguments);

/// Runs the cases, platform triage first, and writes the files that report_flags() name, also after a signal.
/// `console` replaces the usual ConsoleReporter. It hears nothing when a report goes to standard output.
/// `feed` supplies further cases.
Exit run_cases(const std::vector<Case>& cases, const RunOptions& options, const Arguments& arguments,
               Reporter* console = nullptr, CaseFeed* feed = nullptr);

/// Runs the cases on each library that --nccl names, and says where each case changed.
Exit run_on_libraries(const std::vector<Case>& cases, const RunOptions& options, const Arguments& arguments);

/// From now on run_cases spreads ranks over the cluster's processes.
void use_cluster(Cluster& processes);
/// Of that cluster; 1 without one.
int cluster_processes();

/// A time that is more than zero.
Duration parse_timeout(std::string_view text);

}  // namespace scn
