#pragma once

#include <set>

#include "runtime/report/verdict/node_verdict.hpp"

namespace scn {

/// The GPUs on which a case ran, by the numbers that their processes give them.
std::set<int> gpus_that_ran(const Report& report);

/// Fills in `covered` and `not_covered`.
void describe_coverage(const Report& report, NodeVerdict& verdict);

}  // namespace scn
