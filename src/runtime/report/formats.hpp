#pragma once

#include <string>

#include "runtime/report/result.hpp"

// The files that a report can be written as. docs/reports.md describes them.
namespace scn {

std::string format_json(const Report& report);
std::string format_junit(const Report& report);
std::string format_html(const Report& report);

}  // namespace scn
