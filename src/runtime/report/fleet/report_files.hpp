#pragma once

#include <span>
#include <string>
#include <vector>

namespace scn {

struct FleetFiles {
  std::vector<std::string> reports;
  std::vector<std::string> left_out;  ///< found in a folder, and not named like a report
};

/// A path that is a folder stands for the .json and .json.gz files in it and below it. Files in `outputs`
/// are left out. Throws InputError for a folder that cannot be read.
FleetFiles find_reports(std::span<const std::string> paths, const std::vector<std::string>& outputs);

}  // namespace scn
