#pragma once

#include <map>
#include <set>

#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/compare/exclusions.hpp"

namespace scn {

/// What stands in for a baseline among the nodes that have one model of GPU.
struct TypicalNode {
  Report report;
  std::size_t nodes = 0;  ///< that it was made from
};

/// By gpu_models(). Of the nodes that finished with no failure, it takes those with the commonest GPU count
/// and cases. The report has their commonest stack, and for each timer the samples of the median node.
/// Reports from sim count only if there are no others.
std::map<std::set<std::string>, TypicalNode> typical_nodes(const std::vector<std::string>& files,
                                                           Exclusions& exclusions);

}  // namespace scn
