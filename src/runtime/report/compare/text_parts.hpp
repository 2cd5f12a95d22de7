#pragma once

#include "runtime/report/compare/comparison.hpp"

// The pieces from which comparisons are printed.
namespace scn {

/// The line that says how far a backend's results go; empty if it needs none.
inline std::string backend_label(BackendKind backend) {
  if (backend != BackendKind::sim) return untested_line(backend);
  return "SIM: these runs were simulated, and say nothing about a driver or GPU\n";
}

/// Reports may come from anywhere: their text must not drive the terminal or forge a line or a column.
std::string one_line(std::string_view text);

/// A label and its text.
using Rows = std::vector<std::pair<std::string, std::string>>;
std::string format_rows(const Rows& rows);

std::string format_label(std::string_view role, const ReportLabel& label);

/// A blank line, then a line such as "note: ..." for each remark.
std::string format_remarks(std::string_view prefix, const std::vector<std::string>& remarks);

}  // namespace scn
