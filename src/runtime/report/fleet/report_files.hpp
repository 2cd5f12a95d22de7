#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/report/result.hpp"

namespace scn {

struct FleetFiles {
  std::vector<std::string> reports;
  std::vector<std::string> left_out;  ///< found in a folder, and not named like a report
};

/// A path that is a folder stands for the .json and .json.gz files in it and below it. Files in `outputs`
/// are left out. Throws InputError for a folder that cannot be read.
FleetFiles find_reports(std::span<const std::string> paths, const std::vector<std::string>& outputs);

/// What reading a file gave.
struct ReadReport {
  std::string file;
  std::optional<Report> report;
  std::string error;  ///< why there is no report
};

/// Passes the reports to `use` in order. It reads a few at a time, side by side.
void for_each_report(std::span<const std::string> files, const std::function<void(const ReadReport&)>& use);

}  // namespace scn
