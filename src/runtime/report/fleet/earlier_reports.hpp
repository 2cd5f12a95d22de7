#pragma once

#include <string>
#include <vector>

#include "runtime/report/compare/comparison.hpp"

namespace scn {

/// Takes the reports of earlier runs out of `files`, and returns them, the newest first.
/// `job` is the job that made the latest reports, if that is known. A file that cannot be read stays.
/// docs/nodes.md gives the rules.
std::vector<ReportLabel> take_earlier_reports(std::vector<std::string>& files, const std::string& job);

}  // namespace scn
