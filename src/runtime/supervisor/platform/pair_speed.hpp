#pragma once

#include <set>

#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"

// Finds a pair of GPUs that is far slower than other pairs with the same kind of link.
namespace scn {

/// The pairs take turns, so their time grows with the square of this.
inline constexpr int kMostGpusToTime = 16;

/// Times send and receive between every two ranks, one pair at a time.
Case pair_speed_case(int ranks, BackendKind backend);

/// What a run of that case measured.
std::vector<PairSpeed> pair_speeds(const Result& result, const Stack& stack);

/// The indexes into pair_speeds() of the pairs whose best sample is far slower than the fastest like pair.
std::set<std::size_t> slow_pairs(const Result& result, const Stack& stack);

/// Names those pairs, and the GPU that they all include if there is one.
std::string describe_slow_pairs(const std::vector<PairSpeed>& pairs, const std::set<std::size_t>& slow);

}  // namespace scn
