#pragma once

#include "runtime/report/compare/comparison.hpp"

// The parts of a node's line.
namespace scn {

/// A phrase for each kind of change, such as "slowdown x3 (basic/ring, ...)". With any regression, the other
/// kinds are left out.
std::vector<std::string> summarise_changes(const Comparison& comparison);

/// "driver 580.65.06 -> 570.1, other gpus". Empty if there is no change.
std::string summarise_stack(const std::vector<StackChange>& changes);

/// The commonest symptom of the report's failures, and the GPU that they point at. Empty if none failed.
std::string summarise_failures(const Report& report);

}  // namespace scn
