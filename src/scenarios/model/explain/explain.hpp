#pragma once

#include <functional>

#include "scenarios/model/explain/wait_for.hpp"
#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

// These functions turn the model's graphs and findings into a Diagnosis.
namespace scn {

/// Where each rank stands and for whom it waits, with no verdict.
Diagnosis describe_positions(const Analysis& analysis, const WaitFor& waits);

/// The positions, the culprits and the cause of whatever is stuck.
Diagnosis explain_waits(const Analysis& analysis, const DeadlockSearch& search);

/// Adds the findings, which have one rule, to a diagnosis that may hold positions already.
Diagnosis explain_findings(const Analysis& analysis, std::span<const Finding> findings,
                           Diagnosis diagnosis = {});

Position position_of(const Program& program, Call call, Position::Kind kind);
/// Keeps `waits` pointing at the same positions.
void sort_positions(Diagnosis& diagnosis);
/// Names a call in a sentence: "all_reduce (line 7)".
std::string cite(const Program& program, Call call);

/// A subject and its verb: "rank 2 waits", "ranks 0,1 wait".
std::string ranks_and_verb(const std::vector<int>& ranks, std::string_view verb);

/// Whether a call that is waited for comes after the place where its rank is stuck.
bool lies_beyond(const Program& program, Call awaited, Call position);
/// Takes the fix, scenario and basis from the rule, and makes the other ranks that wait victims.
void conclude(Diagnosis& diagnosis, Cause cause, Rule rule, std::vector<int> culprits);

// These two replace the rule's own fix where that would not help. `rule` is the one that decided the
// diagnosis.

/// `waiters` are the calls on the cycle.
void advise_on_cycle(const Analysis& analysis, Rule rule, std::span<const Call> waiters,
                     Diagnosis& diagnosis);
/// `rank` lacks a call. `mutual` says that it waits for those who wait for it.
void advise_on_absence(const Program& program, Rule rule, int rank, bool mutual, Diagnosis& diagnosis);

/// The findings of one rule that a run gets to: of those that `wanted` accepts, the rule of the earliest.
/// `reached` tells whether a node comes. A mismatch needs two ranks that disagree to get there.
std::vector<Finding> reached_findings(const Analysis& analysis,
                                      const std::function<bool(const Finding&)>& wanted,
                                      const std::function<bool(Node)>& reached);

}  // namespace scn
