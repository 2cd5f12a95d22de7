#include "runtime/supervisor/placement/placement.hpp"

#include <gtest/gtest.h>

namespace scn {
namespace {

constexpr int kOld = 22809;
constexpr int kNew = 23007;

PoolInfo pool(const std::string& host, const std::vector<std::string>& bus_ids, int nccl = kNew) {
  PoolInfo found{.stack = {.host = host, .hostname = host, .nccl_version = nccl}};
  for (const std::string& bus_id : bus_ids) {
    found.devices.push_back(static_cast<int>(found.devices.size()));
    found.stack.gpus.push_back({.index = found.devices.back(), .bus_id = bus_id, .multiprocessors = 132});
  }
  return found;
}

Placement place(const std::vector<PoolInfo>& pools, const RunOptions& options = {},
                const Environment& own = {}, int kernels_per_rank = 1) {
  const Placer placer(options, pools);
  return placer.place({placer.suite_ranks(), options.layout, own, kernels_per_rank});
}

using Numbers = std::vector<int>;

TEST(Placement, AGpuPerRankLeavesNcclsSettingsAlone) {
  const Placement placement = place({pool("a", {"1", "2", "3"}, kOld)});
  EXPECT_EQ(placement.deployment.device_of, (Numbers{0, 1, 2}));
  EXPECT_FALSE(placement.shares_gpus);
  const WorkerSpec& worker = placement.workers[0].at(0);
  EXPECT_TRUE(worker.environment.empty());
  EXPECT_FALSE(worker.options.library_per_rank);
}

TEST(Placement, NewNcclSharesAGpuByItself) {
  const Placement placement = place({pool("a", {"1"})});
  EXPECT_EQ(placement.deployment.device_of, (Numbers{0, 0, 0, 0}));
  EXPECT_EQ(placement.workers[0].at(0).environment, placement.settings);
  EXPECT_EQ(placement.settings, (Environment{{"NCCL_IB_DISABLE", "1"},
                                             {"NCCL_MAX_CTAS", "4"},
                                             {"NCCL_MULTI_RANK_GPU_ENABLE", "1"},
                                             {"NCCL_NVLS_ENABLE", "0"},
                                             {"NCCL_SET_STACK_SIZE", "1"},
                                             {"NCCL_SOCKET_IFNAME", "lo"}}));
}

TEST(Placement, QueuesSuitTheStreamsOfAContextUnlessTheUserChose) {
  PoolInfo here = pool("a", {"1"});
  const Placement placement = place({here});
  EXPECT_EQ(queues_of(placement.workers[0]), (Queues{kMostQueues, kMostQueues}));
  const auto needed = [&](int ranks, const std::string& steps) {
    const Case the_case = case_from_text("test", "ranks 2..4\ncomm other\nstream side\nrank all:\n" + steps);
    return queues_for(queues_needed(expand(the_case, ranks), placement.deployment));
  };
  const std::string one = "all_reduce count=1\n";
  const std::string two = one + "all_reduce count=1 comm=other stream=side\n";
  EXPECT_EQ(needed(2, one), (Queues{8, 4}));
  EXPECT_EQ(needed(3, one), (Queues{16, 4}));
  EXPECT_EQ(needed(4, one), (Queues{16, 4}));
  EXPECT_EQ(needed(2, two), (Queues{16, 4}));
  EXPECT_EQ(needed(4, two), (Queues{32, 4}));
  EXPECT_EQ(needed(2, one + "copy_to_host\n"), (Queues{8, 8}));
  EXPECT_EQ(needed(4, two + "copy_to_host\n"), (Queues{32, 32}));
  EXPECT_EQ(needed(4, "comm_split alone color=rank\nall_reduce count=1 comm=alone\n"), (Queues{16, 16}));
  EXPECT_EQ(place({pool("a", {"1", "2"})}).queues, Queues());
  here.environment[kQueuesVariable] = "4";
  EXPECT_EQ(queues_of(place({here}).workers[0]), Queues());
}

TEST(Placement, TheKernelsOfAllRanksFitOnASharedGpu) {
  const auto limit = [](int ranks, int kernels_per_rank, int multiprocessors) {
    PoolInfo here = pool("a", {"1"});
    here.stack.gpus[0].multiprocessors = multiprocessors;
    Placement placement = place({here}, {.ranks = ranks}, {}, kernels_per_rank);
    EXPECT_EQ(placement.overload, "");
    return placement.settings["NCCL_MAX_CTAS"];
  };
  EXPECT_EQ(limit(2, 1, 132), "");
  EXPECT_EQ(limit(2, 3, 132), "16");
  EXPECT_EQ(limit(2, 1, 40), "16");
  EXPECT_EQ(limit(8, 3, 132), "4");
  EXPECT_EQ(limit(8, 3, 40), "1");
}

TEST(Placement, SaysWhenASharedGpuHasTooLittleRoom) {
  const PoolInfo here = pool("a", {"1"});
  EXPECT_EQ(place({here}, {.ranks = 2}, {{"NCCL_MAX_CTAS", "64"}}, 3).overload,
            "The ranks on one GPU may run 6 NCCL kernels of 64 CTAs each, and it has 132 multiprocessors.");
  EXPECT_NE(place({here}, {.ranks = 64}, {}, 3).overload, "");
  EXPECT_EQ(place({here}, {.ranks = 64, .layout = Layout::processes}, {}, 3).overload, "");
  Placement placement = place({here});
  placement.choose_queues({32}, {32});
  EXPECT_EQ(placement.overload, "");
  placement.choose_queues({33}, {33});
  EXPECT_EQ(placement.overload,
            "The ranks on one GPU use up to 33 streams, and CUDA has 32 hardware queues for them.");
}

TEST(Placement, NvlsIsOffWhereAnyTwoRanksShare) {
  EXPECT_EQ(place({pool("a", {"1", "2"})}, {.ranks = 3}).settings.at("NCCL_NVLS_ENABLE"), "0");
}

TEST(Placement, OldNcclTakesEachRankForAHost) {
  EXPECT_TRUE(place({pool("a", {"1"}, kOld)}).workers[0].at(0).options.library_per_rank);
  const WorkerSpecs workers = place({pool("a", {"1"}, kOld)}, {.layout = Layout::processes}).workers[0];
  EXPECT_FALSE(workers.at(0).options.library_per_rank);
  EXPECT_NE(workers.at(0).environment.at("NCCL_HOSTID"), workers.at(3).environment.at("NCCL_HOSTID"));
}

TEST(Placement, NeverOverridesTheUserOrTheCase) {
  PoolInfo here = pool("a", {"1"});
  here.environment["NCCL_MAX_CTAS"] = "2";
  const Placement placement = place({here}, {}, {{"NCCL_SET_STACK_SIZE", "0"}});
  const Environment& given = placement.workers[0].at(0).environment;
  EXPECT_FALSE(given.contains("NCCL_MAX_CTAS"));
  EXPECT_EQ(given.at("NCCL_SET_STACK_SIZE"), "0");
  EXPECT_FALSE(placement.settings.contains("NCCL_SET_STACK_SIZE"));
}

TEST(Placement, AProcessPerNodeOrPerGpuGivesARankPerGpu) {
  const PoolInfo a = pool("a", {"1", "2"});
  const PoolInfo b = pool("b", {"1", "2"});
  const Placement per_node = place({a, b});
  EXPECT_EQ(per_node.deployment.process_of, (Numbers{0, 0, 1, 1}));
  const Placement per_gpu = place({a, b, a, b});
  EXPECT_EQ(per_gpu.deployment.device_of, (Numbers{0, 0, 1, 1}));
  const Placement bound = place({pool("a", {"1"}), pool("a", {"2"})});
  EXPECT_EQ(bound.deployment.process_of, (Numbers{0, 1}));
  EXPECT_FALSE(per_node.shares_gpus || per_gpu.shares_gpus || bound.shares_gpus);
}

TEST(Placement, SharingOnSeveralHostsKeepsTheNetwork) {
  const Placement placement = place({pool("a", {"1"}), pool("b", {"1"})}, {.ranks = 4});
  EXPECT_TRUE(placement.shares_gpus);
  EXPECT_FALSE(placement.settings.contains("NCCL_SOCKET_IFNAME") ||
               placement.settings.contains("NCCL_IB_DISABLE"));
}

TEST(Placement, ProcessesThatJoinOnLoopbackKnowThatTheyShare) {
  PoolInfo here = pool("a", {"1"}, kOld);
  const auto worker = [&](int rank) {
    return place({here}, {.ranks = 2, .own_ranks = {rank}}).workers[0].at(0);
  };
  here.environment["NCCL_COMM_ID"] = "127.0.0.1:29400";
  EXPECT_NE(worker(0).environment.at("NCCL_HOSTID"), worker(1).environment.at("NCCL_HOSTID"));
  here.environment["NCCL_COMM_ID"] = "node7:29400";
  EXPECT_TRUE(worker(1).environment.empty());
}

TEST(Placement, AJoinerThatIsGivenOneOfSeveralGpusSharesOnlyIfAsked) {
  PoolInfo here = pool("a", {"1"}, kOld);
  here.stack.installed_gpus = 8;
  here.environment["NCCL_COMM_ID"] = "127.0.0.1:29400";
  const RunOptions options{.ranks = 4, .own_ranks = {2}};
  EXPECT_TRUE(place({here}, options).workers[0].at(0).environment.empty());
  here.environment["NCCL_MULTI_RANK_GPU_ENABLE"] = "1";
  EXPECT_TRUE(place({here}, options).shares_gpus);
}

TEST(Placement, UnequalGpuCountsStillGiveEachGpuOneRank) {
  const Placement nodes = place({pool("a", {"1", "2"}), pool("b", {"1", "2", "3"})});
  EXPECT_EQ(nodes.deployment.device_of, (Numbers{0, 1, 0, 1, 2}));
  const PoolInfo eight = pool("a", {"1", "2", "3", "4", "5", "6", "7", "8"});
  EXPECT_EQ(place({eight, eight, eight}).deployment.device_of, (Numbers{0, 1, 2, 3, 4, 5, 6, 7}));
  const Placement two = place({pool("a", {"1", "2", "3"}), pool("b", {"1"})}, {.ranks = 2});
  EXPECT_EQ(two.deployment.process_of, (Numbers{0, 1}));
}

TEST(Placement, WarnsOfFewerCoresThanRanks) {
  std::vector<PoolInfo> pools{pool("a", {"1", "2"}), pool("b", {"1", "2"})};
  const RunOptions options;
  pools[0].cores = pools[1].cores = 2;
  EXPECT_EQ(Placer(options, pools).lack_of_cores(), "");
  pools[1].cores = 1;
  EXPECT_TRUE(Placer(options, pools).lack_of_cores().starts_with("2 ranks on b may use only 1 CPU core,"));
}

TEST(Skips, OnlyReducingFloat8NeedsHopper) {
  const auto reason = [](int capability, const std::string& step) {
    std::vector<PoolInfo> pools{pool("a", {"1", "2"})};
    for (Gpu& gpu : pools[0].stack.gpus) gpu.memory = 1U << 30U;
    pools[0].stack.gpus[1].compute_capability = capability;
    const Case the_case = case_from_text("test", "ranks 2\nrank all:\n" + step);
    return unfit_program(the_case, expand(the_case, 2), place(pools), {}, pools).reason;
  };
  EXPECT_EQ(reason(80, "all_reduce count=1 type=float8e5m2"),
            "reducing 8-bit floats needs compute capability 9.0, and GPU 1 has 8.0");
  EXPECT_EQ(reason(90, "all_reduce count=1 type=float8e5m2"), "");
  EXPECT_EQ(reason(80, "all_gather count=1 type=float8e5m2"), "");
  EXPECT_EQ(reason(80, "all_reduce count=1 type=bfloat16"), "");
}

}  // namespace
}  // namespace scn
