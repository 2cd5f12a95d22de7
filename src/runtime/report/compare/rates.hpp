#pragma once

#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/compare/pairing.hpp"

namespace scn {

/// Adds the rates of hangs and other faults that moved beyond chance, for cases that ran in both reports.
void compare_rates(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison);

}  // namespace scn
