#pragma once

#include "runtime/supervisor/runner.hpp"

namespace scn {

/// Checks the platform, then runs the `cases` and those that `feed` supplies, and tells the reporter.
/// The report that it returns has been given to Reporter::suite_ended. If an exception ends a run that has
/// started, the reporter still gets the finished results.
Report run_suite(const std::vector<Case>& cases, const RunOptions& options, Reporter& reporter,
                 CaseFeed* feed = nullptr);

}  // namespace scn
