#include "scenarios/blame/situation/repeats.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace scn {
namespace {

using Loops = std::set<std::tuple<std::size_t, std::size_t, std::size_t>>;

/// Tries every period at every place.
Loops loops_by_brute_force(const std::vector<std::uint64_t>& calls) {
  Loops loops;
  std::set<std::pair<std::size_t, std::size_t>> known;
  for (std::size_t period = 1; 3 * period <= calls.size(); ++period) {
    for (std::size_t start = 0, end = 0; start + period < calls.size(); start = end - period + 1) {
      for (end = start + period; end < calls.size() && calls[end] == calls[end - period];) ++end;
      if (end - start >= 3 * period && known.emplace(start, end).second) loops.emplace(start, end, period);
    }
  }
  return loops;
}

TEST(Repeats, FindsEveryLoop) {
  std::size_t total = 0;
  for (unsigned seed = 1; seed <= 2000; ++seed) {
    std::mt19937 random(seed);
    std::vector<std::uint64_t> calls;
    while (calls.size() < 80) {
      const std::size_t period = 1 + random() % 9;
      calls.push_back(random() % 3);
      for (std::size_t more = random() % (4 * period); more > 0 && calls.size() >= period; --more)
        calls.push_back(calls[calls.size() - period]);
    }
    Loops found;
    for (const CallLoop& loop : find_loops(calls)) found.emplace(loop.start, loop.end, loop.period);
    ASSERT_EQ(found, loops_by_brute_force(calls)) << "seed " << seed;
    total += found.size();
  }
  EXPECT_GT(total, 2000U);
}

}  // namespace
}  // namespace scn
