#include "runtime/supervisor/placement/shards.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>

namespace scn {
namespace {

using Indexes = std::vector<std::size_t>;

TEST(Shards, SmallCasesTakeTurnsOnThePairsOfGpus) {
  const std::vector<CaseSize> cases{{2, false, true}, {4}, {2}, {2}, {2, true}, {1}};
  const ShardPlan plan = plan_shards(cases, {4, 5, 6, 7});
  EXPECT_EQ(plan.alone, (Indexes{1, 4}));
  ASSERT_EQ(plan.waves.size(), 1U);
  ASSERT_EQ(plan.waves[0].size(), 2U);
  EXPECT_EQ(plan.waves[0][0].cases, Indexes{0});
  EXPECT_EQ(plan.waves[0][1].cases, (Indexes{2, 3, 5}));
  EXPECT_EQ(plan.waves[0][1].devices, (std::vector<int>{6, 7}));
}

TEST(Shards, EachCaseRunsOnceOnEnoughGpusThatNothingElseUses) {
  std::mt19937 random(13);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat
  for (int round = 0; round < 300; ++round) {
    std::vector<int> devices(random() % 17);
    std::iota(devices.begin(), devices.end(), 0);
    std::vector<CaseSize> cases(random() % 30);
    for (CaseSize& size : cases)
      size = {static_cast<int>(1 + random() % 9), random() % 5 == 0, random() % 3 == 0};
    const ShardPlan plan = plan_shards(cases, devices);
    std::vector<int> runs(cases.size());
    for (const std::size_t index : plan.alone) ++runs[index];
    for (const std::vector<Shard>& wave : plan.waves) {
      std::set<int> taken;
      for (const Shard& shard : wave) {
        for (const int gpu : shard.devices) EXPECT_TRUE(taken.insert(gpu).second);
        for (const std::size_t index : shard.cases) {
          ++runs[index];
          EXPECT_FALSE(cases[index].needs_machine);
          EXPECT_LE(cases[index].ranks, std::ssize(shard.devices));
        }
      }
    }
    EXPECT_EQ(runs, std::vector<int>(cases.size(), 1));
  }
}

}  // namespace
}  // namespace scn
