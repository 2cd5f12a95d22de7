#pragma once

#include <string>

#include "runtime/report/result.hpp"

// The files that a report can be written as. docs/reports.md describes them.
namespace scn {

std::string format_json(const Report& report);

}  // namespace scn
