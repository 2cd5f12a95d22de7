#pragma once

#include <functional>

#include "scenarios/model/analysis.hpp"

namespace scn {

/// The findings of one rule that a run gets to: of those that `wanted` accepts, the rule of the earliest.
/// `reached` tells whether a node comes. A mismatch needs two ranks that disagree to get there.
std::vector<Finding> reached_findings(const Analysis& analysis,
                                      const std::function<bool(const Finding&)>& wanted,
                                      const std::function<bool(Node)>& reached);

}  // namespace scn
