#include "runtime/supervisor/skew.hpp"

#include <gtest/gtest.h>

#include <set>

namespace scn {
namespace {

TEST(Skew, ConsecutiveSeedsPutEitherRankAheadByLittleAndByMuch) {
  using namespace std::chrono_literals;
  std::set<std::pair<int, bool>> seen;  // (the rank that is ahead, by over a millisecond)
  for (std::uint64_t seed = 1000; seed < 1040; ++seed) {
    const std::vector<Duration> delays = start_delays(seed, 2);
    EXPECT_EQ(delays, start_delays(seed, 2));
    EXPECT_LT(std::max(delays[0], delays[1]), 20ms);
    if (delays[0] != delays[1])
      seen.emplace(delays[0] < delays[1] ? 0 : 1, std::chrono::abs(delays[0] - delays[1]) > 1ms);
  }
  EXPECT_EQ(seen.size(), 4U);
}

}  // namespace
}  // namespace scn
