#pragma once

#include <string>
#include <vector>

#include "runtime/report/compare/comparison.hpp"

namespace scn {

/// Takes the reports of earlier runs out of `files`, and returns them, the newest first.
/// `job` is the job that made the latest reports, if that is known. A file that cannot be read stays.
///
/// A report is of an earlier run if one of these holds:
/// - It ended over an hour before the newest report began.
/// - It is from another job than `job`. That is known if --expect-nodes lists the nodes of our own Slurm job.
/// - It ended before the newest report's job began, and that job had its node.
/// - Its node was checked again later, other than in the same job.
std::vector<ReportLabel> take_earlier_reports(std::vector<std::string>& files, const std::string& job);

}  // namespace scn
