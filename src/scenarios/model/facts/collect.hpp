#pragma once

#include <functional>
#include <vector>

#include "scenarios/model/facts.hpp"
#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

// These functions turn the model's graphs and findings into Facts.
namespace scn {

/// Where each rank stands, and for whom it waits.
Facts facts_of_positions(const Analysis& analysis, const DeadlockSearch& search);

/// The same, and where those waits end.
Facts facts_of_waits(const Analysis& analysis, const DeadlockSearch& search);

/// Adds the findings, which have one rule, to facts that may hold positions already.
Facts facts_of_findings(const Program& program, std::vector<Finding> findings, Facts facts = {});

Position position_of(const Program& program, Call call, Position::Kind kind);

/// Keeps `waits` pointing at the same positions.
void sort_positions(Facts& facts);

/// The findings of one rule that a run gets to: of those that `wanted` accepts, the rule of the earliest.
/// `reached` tells whether a node comes. A mismatch needs two ranks that disagree to get there.
std::vector<Finding> reached_findings(const Analysis& analysis,
                                      const std::function<bool(const Finding&)>& wanted,
                                      const std::function<bool(Node)>& reached);

}  // namespace scn
