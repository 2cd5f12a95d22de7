#pragma once

#include "scenarios/model/analysis.hpp"
#include "scenarios/model/outlook.hpp"
#include "scenarios/model/wait_for.hpp"

// From the model's terms to a Diagnosis.
namespace scn {

/// Where each rank stands and for whom it waits, with no verdict.
Diagnosis describe_positions(const Analysis& analysis, const WaitFor& waits);

/// The positions, the culprits and the cause of whatever is stuck.
Diagnosis explain_waits(const Analysis& analysis, const Outlook& outlook);

/// Adds the findings, which have one rule, to a diagnosis that may hold positions already.
Diagnosis explain_findings(const Analysis& analysis, std::span<const Finding> findings,
                           Diagnosis diagnosis = {});

Position position_of(const Program& program, Call call, Position::Kind kind);
/// Keeps `waits` pointing at the same positions.
void sort_positions(Diagnosis& diagnosis);
/// "all_reduce (line 7)"
std::string cite(const Program& program, Call call);
/// Takes the fix, scenario and basis from the rule, and makes the other ranks that wait victims.
void conclude(Diagnosis& diagnosis, Cause cause, Rule rule, std::vector<int> culprits);

}  // namespace scn
