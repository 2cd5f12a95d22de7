#pragma once

#include <cstddef>
#include <cstdint>

/// Past any of these a scenario is refused before it costs time or memory.
///
/// Loops with variable bounds are slow to count, so they use up kSteps faster. Each round of a `for` around
/// such a loop counts as 8 steps, and each new value of the bounds as 64. In a file with `if`, `use`, a `let`
/// in a block or a loop with `comm=`, every line that is passed counts as a step. A `use`, and a line whose
/// variables have new values, count as 8.
namespace scn::limits {

inline constexpr std::size_t kFileBytes = 8U << 20U;
inline constexpr std::size_t kLineBytes = 64U << 10U;
inline constexpr std::size_t kNameBytes = 64;
inline constexpr std::size_t kDerivedValueBytes = 256;  ///< of an argument, or a parameter that uses others
inline constexpr std::size_t kStatements = 250'000;
inline constexpr std::size_t kWords = 1'000'000;  ///< each item of a list counts
inline constexpr std::size_t kTags = 64;
inline constexpr std::size_t kNesting = 16;
inline constexpr int kRanks = 131'072;
inline constexpr std::uint64_t kSteps = 8'000'000;
inline constexpr std::uint64_t kElements = 1ULL << 40U;
inline constexpr std::size_t kCases = 10'000;
inline constexpr std::size_t kVariables = 64;
inline constexpr std::size_t kComms = 30'000;
inline constexpr std::size_t kStreams = 64;
inline constexpr std::size_t kThreads = 9;  ///< per rank, its main thread included
inline constexpr std::size_t kObjects = 4'096;

}  // namespace scn::limits
