#pragma once

#include <array>
#include <vector>

#include "runtime/backend/pattern.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

/// How late each rank starts. Half of them start at once, and the others up to a limit later. The seed also
/// chooses that limit, which is as long as a few kernel launches or a few thousand.
inline std::vector<Duration> start_delays(std::uint64_t seed, int ranks) {
  constexpr std::array<std::uint64_t, 4> kLimitsInMicroseconds{50, 500, 5'000, 20'000};
  const std::uint64_t limit = kLimitsInMicroseconds.at(derive_seed(seed, 0) % kLimitsInMicroseconds.size());
  std::vector<Duration> delays;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::uint64_t draw = derive_seed(seed, rank + 1);
    delays.emplace_back(std::chrono::microseconds(draw % 2 == 0 ? 0 : draw / 2 % limit));
  }
  return delays;
}

}  // namespace scn
