#include <gtest/gtest.h>

#include "runtime/worker/lock_step.hpp"
#include "runtime/worker/queue_claims.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {
namespace {

Program program_of(const std::string& text) { return expand(case_from_text("test", text), 0); }

/// Each group's ranks: "01 02".
std::string groups_of(const std::string& text) {
  const LockStep plan = plan_lock_step(program_of(text));
  std::vector<std::string> groups;
  for (const auto& round : plan.rounds) {
    if (round.kind != LockStep::Round::Kind::group) continue;
    groups.emplace_back();
    for (const auto& part : round.parts) groups.back() += std::to_string(part.rank);
  }
  return plan.obstacle.empty() ? join(groups, " ") : plan.obstacle;
}

/// The steps after which each rank claims its queues again: "0@1 1@1".
std::string claims_of(std::string text) {
  std::ranges::replace(text, ';', '\n');
  std::vector<std::string> claims;
  for (const Call call : plan_queue_claims(program_of("ranks 2\n" + text)))
    claims.push_back(strformat("{}@{}", call.rank, call.step));
  return join(claims, " ");
}

TEST(QueueClaims, FollowTheSetUpCallsOfAllRanks) {
  EXPECT_EQ(claims_of("rank all:;window_register;warm_up;barrier;all_reduce count=1"), "0@0 0@1 1@0 1@1");
  EXPECT_EQ(claims_of("rank 1:;kernel 1ms;stream_sync;rank all:;warm_up"), "0@0 1@2");
}

TEST(QueueClaims, AreLeftOutWhereTheyCouldAddAWait) {
  for (const char* text : {"rank 1:;window_register", "rank 0:;window_register",
                           "rank 0:;window_register;rank 1:;warm_up", "rank 1:;kernel 1ms;rank all:;warm_up",
                           "stream side;rank all:;kernel 1ms stream=side;stream_sync;warm_up",
                           "comm world blocking=no;rank all:;warm_up",
                           "rank all:;thread_start t;warm_up;rank all thread t:;sleep 1ms"}) {
    EXPECT_EQ(claims_of(text), "") << text;
  }
}

TEST(LockStep, AReceiveWaitsForTheRoundOfItsSend) {
  EXPECT_EQ(
      groups_of("ranks 3\nrank 0:\nsend to=1 count=1\nsend to=2 count=1\nrank 1..2:\nrecv from=0 count=1\n"),
      "01 02");
}

TEST(LockStep, RanksWithMoreStepsBetweenCollectivesCatchUp) {
  EXPECT_EQ(groups_of("ranks 2\nrank all:\nall_reduce count=1\nrank 0:\nstream_sync\nmalloc\nrank "
                      "all:\nbarrier\nall_reduce count=1\n"),
            "01 01");
}

TEST(LockStep, WhatWouldBlockTheThreadIsAnObstacle) {
  const auto names = [](const std::string& text, const std::string& step) {
    return groups_of(text).find(step) != std::string::npos;
  };
  EXPECT_TRUE(names("ranks 2\nrank all:\nrecv from=prev count=1\nsend to=next count=1\n", "recv on line 3"));
  EXPECT_TRUE(names("ranks 2\nrank 0:\nbarrier\n", "barrier on line 3"));
  EXPECT_TRUE(names("ranks 2\nrank all:\ncomm_split half\n", "comm_split on line 3"));
  EXPECT_TRUE(names("ranks 2\nexpect hang\nrank all:\ngroup_start\n", "group_start on line 4"));
}

/// What a rank issues in each warm_up.
std::vector<std::string> warmed_up(const std::string& text, int rank) {
  const Program program = program_of(text);
  std::vector<std::string> all;
  for (const auto& rounds : plan_warm_ups(program)) {
    std::vector<std::string> calls;
    for (const WarmUpRound& round : rounds) {
      for (const Step& step : round.steps_of(program, rank)) calls.push_back(describe(program, step));
    }
    all.push_back(join(calls, "; "));
  }
  return all;
}

TEST(WarmUp, EveryRankRehearsesWhatAnyRankWillDo) {
  const std::string text =
      "ranks 2\nrank all:\nwarm_up\nrank 0:\nrepeat 3\nall_reduce count=8\nend\nsend to=1 count=99\n";
  EXPECT_EQ(warmed_up(text, 0), std::vector<std::string>{"all_reduce count=8; send count=1 to=1"});
  EXPECT_EQ(warmed_up(text, 1), std::vector<std::string>{"all_reduce count=8; recv count=1 from=0"});
}

TEST(WarmUp, LeavesOutWhatCannotRunYet) {
  const std::string text =
      "ranks 2\nexpect error\nrank all:\nwarm_up\nbroadcast count=1 root=5\ncomm_split all\n"
      "all_reduce count=2 comm=all\nwarm_up\nall_gather count=3 comm=all\n";
  EXPECT_EQ(warmed_up(text, 0), (std::vector<std::string>{"", "all_gather count=3 comm=all"}));
}

TEST(WarmUp, ScratchHoldsTheLargestBufferUpToALimit) {
  const auto scratch = [](const std::string& step) {
    const Program program = program_of("ranks 4\nrank all:\nwarm_up\n" + step);
    return scratch_bytes(program, plan_warm_ups(program), 0);
  };
  EXPECT_EQ(scratch("all_gather count=10\nall_reduce count=20\n"), 160U);
  EXPECT_EQ(scratch("all_gather size=4GiB\n"), 256U << 20U);
}

TEST(WarmUp, ConnectsAllPeersAtOneDistanceInOneRound) {
  const std::string text =
      "ranks 8\nrank all:\nwarm_up\ngroup_start\nfor p in all\nsend to=$p count=1\nrecv from=$p "
      "count=1\nend\ngroup_end\n";
  EXPECT_EQ(plan_warm_ups(program_of(text)).at(0).size(), 8U);
  const std::string chain = "ranks 4\nrank all:\nwarm_up\nrank 0..2:\nsend to=next count=1\n";
  EXPECT_EQ(warmed_up(chain, 1), std::vector<std::string>{"send count=1 to=2; recv count=1 from=0"});
  EXPECT_EQ(warmed_up(chain, 3), std::vector<std::string>{"recv count=1 from=2"});
}

}  // namespace
}  // namespace scn
