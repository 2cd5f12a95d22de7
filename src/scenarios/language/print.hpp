#pragma once

#include <functional>
#include <string>

#include "scenarios/program/program.hpp"
#include "scenarios/program/verdict.hpp"

namespace scn {

struct PrintOptions {
  Verdict expect = Verdict::ok;
  std::string story;                    ///< becomes the opening comment
  std::vector<std::string> directives;  ///< further lines, such as "layout processes"
  /// A comment for a step, such as the log line behind it.
  std::function<std::string(int rank, StepIndex)> note;
};

/// A scenario file that expands to the program. Ranks with equal steps share a block, runs of equal steps
/// become loops, and unused communicators and streams are left out. The steps need not be linked.
std::string print_scenario(const Program& program, const PrintOptions& options);

/// A column for each set of ranks that take the same lines. A line in a loop stands once, with its count.
std::string format_side_by_side(const Program& program);

}  // namespace scn
