#pragma once

#include "scenarios/program/program.hpp"

namespace scn {

/// A column for each set of ranks that take the same lines. A line in a loop stands once, with its count.
std::string format_side_by_side(const Program& program);

}  // namespace scn
