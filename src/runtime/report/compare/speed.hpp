#pragma once

#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/compare/pairing.hpp"

namespace scn {

/// Samples cannot show how much whole runs differ, and they differ far more where ranks compete.
double default_threshold(const Report& before, const Report& after);

/// Adds the timings of cases that ran in both reports, and those that moved beyond noise and the threshold.
void compare_speed(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison);

}  // namespace scn
