#pragma once

#include <functional>

#include "scenarios/blame/trace.hpp"

namespace scn::evidence {

/// The program with only the steps that `keep` accepts. `keep` may change a step, and is not asked about
/// group_start and group_end: a group stays if at least two of its calls do.
Program select_steps(const Program& program, const std::function<bool(int rank, StepIndex, Step&)>& keep);

/// The program with each rank's calls on one stream. Frameworks chain their streams with events that the
/// evidence does not show.
Program on_one_stream(const Program& program);

/// The program with only the calls that have a fact, such as CallFacts::differs.
Program calls_with(const Trace& trace, const Program& program, bool CallFacts::*fact);

}  // namespace scn::evidence
