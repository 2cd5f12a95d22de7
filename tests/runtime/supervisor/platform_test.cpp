#include <gtest/gtest.h>

#include "runtime/supervisor/outcome/obstacles.hpp"
#include "runtime/supervisor/platform/collectives.hpp"
#include "runtime/supervisor/platform/nccl_log.hpp"
#include "runtime/supervisor/platform/pair_speed.hpp"
#include "runtime/supervisor/platform/triage.hpp"
#include "scenarios/blame/scenario.hpp"

namespace scn {
namespace {

std::string transports(const std::vector<std::string>& messages, int times = 2) {
  std::string log;
  for (int time = 0; time < times; ++time) {
    for (const std::string& message : messages) log += "n1:7:9 [0] NCCL INFO " + message + '\n';
  }
  return join(transports_in(log), ", ");
}

TEST(Transports, AreThoseOfTheConnections) {
  EXPECT_EQ(transports({"Channel 00/0 : 2[0] -> 0[0] via P2P/direct pointer", "Using network IB"}), "P2P");
  EXPECT_EQ(
      transports({"Channel 00 : 0[1a000] -> 1[1b000] via SHM/direct/direct",
                  "Channel 01/0 : 0[0] -> 1[0] [send] via NET/AWS Libfabric/0(4)/GDRDMA",
                  "CollNet 00/0 : 1 [receive] via COLLNET/SHARP/0", "NVLS comm 0x5 headRank 0 nHeads 8"}),
      "COLLNET/SHARP, NET/AWS Libfabric, NVLS, SHM");
  EXPECT_EQ(transports({"NVLS multicast support is available on dev 0"}), "");
  EXPECT_EQ(transports({"Channel 01/0 : 0[0] -> 1[0] [send] via NET/Socet/0"}, 1), "");
}

TEST(Transports, TheLogsWarningsAreKept) {
  EXPECT_EQ(warnings_in("a NCCL INFO x\nb NCCL WARN y\nc NCCL INFO z\n"), "b NCCL WARN y\n");
}

/// The conclusion of a triage in which the all-reduce works with any of these variables.
std::string conclusion_if_cured_by(const std::set<std::string>& cures, bool spans_nodes = true,
                                   const Result& failure = {}) {
  const auto retry = [&](const Environment& variables, const std::vector<int>& /*devices*/) {
    return std::optional(cures.contains(variables.begin()->first) ? Outcome::completed : Outcome::error);
  };
  return triage_platform(failure, {.spans_nodes = spans_nodes}, retry, traits_of(BackendKind::nccl))
      .conclusion;
}

TEST(Triage, OnlyTheNarrowestSwitchThatWorksGivesTheCause) {
  const std::vector<std::pair<std::string, std::set<std::string>>> narrowest_and_wider = {
      {"NCCL_MNNVL_ENABLE", {"NCCL_CUMEM_ENABLE", "NCCL_P2P_DISABLE"}},
      {"NCCL_NVLS_ENABLE", {"NCCL_CUMEM_ENABLE", "NCCL_P2P_DISABLE"}},
      {"NCCL_CUMEM_ENABLE", {"NCCL_P2P_DISABLE"}},
      {"NCCL_NET_GDR_LEVEL", {"NCCL_IB_DISABLE", "NCCL_NET"}},
      {"NCCL_IB_DISABLE", {"NCCL_NET"}}};
  for (auto [narrowest, cures] : narrowest_and_wider) {
    cures.insert(narrowest);
    const std::string conclusion = conclusion_if_cured_by(cures);
    EXPECT_TRUE(conclusion.starts_with("It works with " + narrowest)) << conclusion;
    EXPECT_EQ(conclusion.rfind("It works"), 0) << conclusion;
  }
}

TEST(Triage, UnrelatedSwitchesThatWorkGiveNoCause) {
  const std::string conclusion = conclusion_if_cured_by({"NCCL_P2P_DISABLE", "NCCL_IB_DISABLE"});
  EXPECT_TRUE(contains(conclusion, "do not show the cause") && !contains(conclusion, "ACS")) << conclusion;
}

TEST(Triage, OneNodeTriesASwitchOfTheNetworkOnlyIfNcclNamesIt) {
  const std::set<std::string> cures = {"NCCL_MNNVL_ENABLE"};
  EXPECT_TRUE(conclusion_if_cured_by(cures, false).starts_with("No switch"));
  const Result advised{.faults = {{.message = "Set NCCL_MNNVL_ENABLE=0 to ignore this issue."}}};
  EXPECT_TRUE(contains(conclusion_if_cured_by(cures, false, advised), "IMEX"));
}

TEST(Collectives, TheirProgramIsCorrectAtEverySizeOnEveryBackend) {
  for (const BackendKind backend : {BackendKind::nccl, BackendKind::rccl, BackendKind::hccl}) {
    for (const int ranks : {1, 2, 3, 65}) {
      const Program program = expand(collectives_case(collectives_of(backend, 23007, ranks), ranks), ranks);
      EXPECT_EQ(check(program).verdict, Verdict::ok) << ranks;
      EXPECT_EQ(traits_of(backend).lacks(program, 23007), "") << ranks;
    }
  }
}

TEST(Obstacles, OnlyALauncherCanHideAPeersGpu) {
  for (const bool launched : {false, true}) {
    Result result{.status = Status::fail,
                  .faults = {{.message = "Cuda failure 101 'invalid device ordinal'"}}};
    excuse_environment(result, {}, launched);
    EXPECT_EQ(result.obstacle, launched ? Obstacle::hidden_gpus : Obstacle::none);
  }
}

TEST(Obstacles, ABusyGpuInTheDefaultComputeModeIsTheNodesFault) {
  for (const bool admits_any : {false, true}) {
    Result result{.status = Status::fail, .faults = {{.message = "device(s) is/are busy or unavailable"}}};
    excuse_environment(result, {.gpus = {{.admits_any_process = admits_any}}}, false);
    EXPECT_EQ(result.obstacle, admits_any ? Obstacle::none : Obstacle::gpu_in_use);
  }
}

/// Two NVLink pairs, 0-1 and 2-3, and PCIe between them.
Stack bridged() { return {.topology = {"X NVL SYS SYS", "NVL X SYS SYS", "SYS SYS X NVL", "SYS SYS NVL X"}}; }

/// `changed` has the samples of some pairs, in milliseconds.
std::string slow_among(const Stack& stack, std::map<std::string, std::vector<double>> changed) {
  Result result{.ranks = 4, .devices = {0, 1, 2, 3}};
  for (const std::string pair : {"0_1", "0_2", "0_3", "1_2", "1_3", "2_3"}) {
    const double usual = pair == "0_1" || pair == "2_3" ? 1 : 20;
    std::vector<double> samples = changed.try_emplace(pair, 3, usual).first->second;
    for (double& sample : samples) sample /= 1000;
    result.timings.push_back({.name = "pair_" + pair, .bytes = 200'000'000, .host_seconds = samples});
  }
  const auto slow = slow_pairs(result, stack);
  return slow.empty() ? "" : describe_slow_pairs(pair_speeds(result, stack), slow);
}

TEST(PairSpeed, APairIsJudgedAgainstItsLikeAlone) {
  EXPECT_EQ(slow_among(bridged(), {}), "");
  EXPECT_EQ(slow_among(bridged(), {{"2_3", {10, 10, 10}}}),
            "GPUs 2 and 3 exchange 20 GB/s, and a pair with the same link (NVL) exchanges 200 GB/s");
  EXPECT_TRUE(slow_among(bridged(), {{"0_3", {80, 80, 80}}, {"1_3", {80, 80, 80}}})
                  .ends_with("0,3; 1,3. Each includes GPU 3: suspect it or its link"));
}

TEST(PairSpeed, AGpuThatHasLostItsNvlinksIsJudgedAgainstThoseThatHaveThem) {
  const Stack stack{.gpus = std::vector<Gpu>(4),
                    .topology = {"X NVL NVL SYS", "NVL X NVL SYS", "NVL NVL X SYS", "SYS SYS SYS X"}};
  EXPECT_TRUE(
      contains(slow_among(stack, {{"0_2", {1}}, {"1_2", {1}}, {"2_3", {20}}}), "Each includes GPU 3"));
}

TEST(PairSpeed, HalfTheSpeedADisturbanceOrAnUnknownLinkIsNoAlarm) {
  EXPECT_EQ(slow_among(bridged(), {{"2_3", {2.1, 2.1, 2.1}}}), "");
  EXPECT_EQ(slow_among(bridged(), {{"2_3", {50, 1, 50}}}), "");
  EXPECT_EQ(slow_among(Stack(), {{"2_3", {90, 90, 90}}}), "");
}

TEST(PairSpeed, ItsProgramIsCorrectAtEverySize) {
  for (const int ranks : {2, 3, kMostGpusToTime}) {
    const Case timed = pair_speed_case(ranks, BackendKind::nccl);
    EXPECT_EQ(check(expand(timed, ranks), deployment_of(timed, ranks)).verdict, Verdict::ok) << ranks;
  }
}

}  // namespace
}  // namespace scn
