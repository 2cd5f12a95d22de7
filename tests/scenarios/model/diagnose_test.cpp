#include <gtest/gtest.h>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

/// Inside `step`, with the main stream's steps below `finished` done.
std::vector<ThreadProgress> in(StepIndex step, StepIndex finished = 0) {
  return {{ThreadProgress::State::in_call, step, {finished}}};
}
std::vector<ThreadProgress> ended() { return {{ThreadProgress::State::ended, 0, {kNoStep}}}; }

struct Observed : ObservedFacts {
  Diagnosis diagnosis;
};

Observed live(std::string text, const Observation& seen, const Deployment& deployment = {}) {
  std::replace(text.begin(), text.end(), ';', '\n');
  const Program program = expand(case_from_text("t", text), 2);
  const ObservedFacts found = observe(program, deployment, seen);
  return {found, diagnose({program, deployment}, found.facts)};
}

std::string rows(const Diagnosis& diagnosis) {
  std::vector<std::string> parts;
  parts.reserve(diagnosis.positions.size());
  for (const Position& position : diagnosis.positions)
    parts.push_back(strformat("{} {} {}", position.rank, name_of(position.kind), position.line));
  return join(parts, "; ");
}

TEST(Diagnose, ACertainCycleIsSettledAndDoomed) {
  const auto result =
      live("ranks 2;rank 0:;all_reduce count=1;stream_sync;barrier;rank 1:;barrier;all_reduce count=1",
           {in(1), in(0)});
  EXPECT_TRUE(result.settled && result.doomed);
  EXPECT_EQ(result.diagnosis.cause, Cause::cycle);
  EXPECT_EQ(rows(result.diagnosis), "0 host 4; 0 stream 3; 0 not-reached 5; 1 host 7; 1 not-reached 8");
  EXPECT_EQ(result.diagnosis.see, "host/barrier-after-sync");
}

TEST(Diagnose, ShowsWhereTheHostIsEvenIfItsWaitIsOnlyPossible) {
  const auto result = live("ranks 2;rank 0:;all_reduce count=1;stream_sync", {in(0), ended()});
  EXPECT_TRUE(result.settled && result.doomed);
  EXPECT_EQ(result.diagnosis.culprits, std::vector{1});
  EXPECT_EQ(rows(result.diagnosis), "0 host 3; 1 finished 0");
}

TEST(Diagnose, APageableCopyExplainsAPollThatDoesNotEnd) {
  const auto result = live(
      "ranks 2;comm late ranks=0,1 init=manual blocking=no;rank all:;comm_init late;comm_poll late;"
      "all_reduce count=1 comm=late;comm_poll late;rank 1:;copy_to_host memory=pageable",
      {in(3), in(4)});
  EXPECT_EQ(result.diagnosis.cause, Cause::cycle);
  EXPECT_EQ(result.diagnosis.culprits, (std::vector{0, 1}));
}

TEST(Diagnose, AGroupHoldsEveryStreamThatItUses) {
  const auto result = live(
      "ranks 2;stream s;rank all:;warm_up;rank 0:;group_start;send to=0 count=1;recv from=0 count=1;"
      "recv from=1 count=1 stream=s;group_end",
      {in(6), ended()});
  EXPECT_TRUE(result.settled && result.doomed);
}

TEST(Diagnose, ACollectiveBeforeOnlyOneRanksWarmUpMayHoldItsHost) {
  const auto result =
      live("ranks 2;rank 1:;all_reduce count=1;stream_sync;warm_up;rank 0:;warm_up;all_reduce count=1",
           {in(0), in(0)});
  EXPECT_TRUE(result.settled && result.doomed);
}

TEST(Diagnose, TriesEachOrderInWhichAGroupMayLaunch) {
  const auto result = live(
      "ranks 2;comm b;rank all:;warm_up;rank 0:;group_start;all_reduce count=1;all_reduce count=1 "
      "comm=b;group_end;"
      "rank 1:;all_reduce count=1;all_reduce count=1 comm=b",
      {in(5), in(3)});
  EXPECT_TRUE(result.settled);
  EXPECT_EQ(result.diagnosis.cause, Cause::cycle);
}

TEST(Diagnose, AGroupedDestroyWaitsInTheGroupsEnd) {
  const auto result = live(
      "ranks 2;comm b ranks=1;rank all:;warm_up;rank 1:;group_start;comm_destroy b;group_end;rank "
      "all:;all_reduce count=1",
      {in(2), in(3)});
  EXPECT_TRUE(result.settled);
  EXPECT_EQ(result.diagnosis.see, "teardown/abort-order");
}

TEST(Diagnose, SlowIsNotStuck) {
  const std::string program =
      "ranks 2;rank 1:;sleep 1min;kernel 1min;rank all:;all_reduce size=64GiB;stream_sync";
  for (const Observation& seen : {Observation{in(1), in(0)}, {in(1), in(3)}, {in(1), in(3, 2)}}) {
    const auto result = live(program, seen);
    EXPECT_FALSE(result.settled || result.doomed);
    EXPECT_EQ(result.diagnosis.cause, Cause::platform);
    EXPECT_TRUE(result.diagnosis.culprits.empty());
  }
  EXPECT_EQ(rows(live(program, {in(1), in(3, 2)}).diagnosis), "0 host 7; 0 stream 6; 1 host 7; 1 stream 6");
}

TEST(Diagnose, ADeadlockBesideASleeperIsNotSettled) {
  const auto result = live("ranks 3;rank all:;warm_up;rank 0:;recv from=1 count=1;rank 2:;sleep 1min",
                           {in(2), ended(), in(1)});
  EXPECT_TRUE(result.doomed);
  EXPECT_FALSE(result.settled);
  EXPECT_EQ(result.diagnosis.culprits, std::vector{1});
}

TEST(Diagnose, ABufferedSendThatEndedIsNoCause) {
  const std::string program =
      "ranks 2;rank all:;warm_up;send to=next count=1;recv from=prev count=1;stream_sync";
  const auto blocked = live(program, {in(3), in(3)});
  EXPECT_TRUE(blocked.settled && !blocked.doomed);
  EXPECT_EQ(blocked.diagnosis.see, "p2p/send-before-recv");
  EXPECT_EQ(live(program, {in(3, 2), in(3, 2)}).diagnosis.cause, Cause::platform);
}

TEST(Diagnose, NamesTheBlockingCudaCall) {
  const auto result =
      live("ranks 2;rank all:;warm_up;rank 1:;free;rank all:;all_reduce count=1;stream_sync", {in(2), in(1)});
  EXPECT_TRUE(result.settled && !result.doomed);
  EXPECT_EQ(result.diagnosis.culprits, (std::vector{0, 1}));
  EXPECT_NE(result.diagnosis.explanation.find("cudaFree"), std::string::npos);
}

TEST(Diagnose, AFreeCanHoldLaunchesThatHaveNotReturned) {
  const auto result =
      live("ranks 3;rank all:;warm_up;malloc_host;free;all_reduce count=1", {in(1), in(3), in(2)});
  EXPECT_TRUE(result.settled);
  EXPECT_EQ(result.diagnosis.culprits, (std::vector{1, 2}));
  EXPECT_EQ(result.diagnosis.see, "cuda/free-between-collectives");
}

TEST(Diagnose, APageableCopyStallsAnotherThreadsConnection) {
  const std::string program = "ranks 2;rank 0:;send to=1 count=1;rank 1:;recv from=0 count=1;copy_to_host";
  EXPECT_EQ(live(program, {in(0), in(1)}).diagnosis.cause, Cause::cycle);
  EXPECT_EQ(live(program, {in(0), in(1)}, {Layout::processes}).diagnosis.cause, Cause::platform);
}

TEST(Diagnose, ACopyBehindAnotherRanksIsDueToSharing) {
  const std::string program = "ranks 2;rank all:;warm_up;repeat 2;all_reduce count=1;copy_to_host;end";
  const Deployment shared{Layout::threads, {}, {0, 0}};
  const auto ahead = in(4, 3);
  const auto behind = in(2, 2);
  for (const auto& result :
       {live(program, {ahead, behind}, shared), live(program, {behind, ahead}, shared)}) {
    EXPECT_TRUE(result.settled);
    EXPECT_EQ(result.diagnosis.see, "sharing/pageable-copies") << format_diagnosis(result.diagnosis);
    EXPECT_TRUE(result.diagnosis.culprits.empty());
  }
  EXPECT_EQ(live(program, {behind, behind}, shared).diagnosis.cause, Cause::platform);
  const Diagnosis apart = live(program, {ahead, behind}).diagnosis;
  EXPECT_EQ(apart.cause, Cause::platform);
  EXPECT_NE(apart.explanation.find("On rank 1, copy_to_host"), std::string::npos) << apart.explanation;
}

TEST(Diagnose, ASoundProgramHasNoCulpritWhereverItStands) {
  using State = ThreadProgress::State;
  const auto result = live(
      "ranks 2;stream s;rank all:;all_reduce count=1;thread_start t;thread_join t;rank all thread "
      "t:;all_reduce count=1 stream=s;all_reduce count=1",
      Observation(2, {{State::in_call, 5, {}}, {State::in_call, 4, {}}}));
  EXPECT_EQ(result.diagnosis.cause, Cause::platform) << format_diagnosis(result.diagnosis);
  EXPECT_FALSE(result.settled);
}

TEST(Diagnose, SharingIsBlamedOnlyWhereRanksShare) {
  const std::string program =
      "ranks 2;rank all:;warm_up;rank 1:;device_sync;rank all:;all_reduce count=1;stream_sync";
  const Deployment shared{Layout::threads, {}, {0, 0}};
  const auto result = live(program, {in(2), in(1)}, shared);
  EXPECT_EQ(result.diagnosis.cause, Cause::sharing);
  EXPECT_TRUE(result.diagnosis.culprits.empty());
  EXPECT_EQ(live(program, {in(2), in(1)}).diagnosis.cause, Cause::platform);
  EXPECT_EQ(live(program, {in(2), in(3)}, shared).diagnosis.cause, Cause::platform);
}

TEST(Diagnose, ALaunchBehindAnotherRanksCaptureIsDueToSharing) {
  const std::string program =
      "ranks 2;rank all:;warm_up;all_reduce count=1;capture_begin g;all_gather count=1;capture_end";
  const Deployment shared{Layout::threads, {}, {0, 0}};
  const Diagnosis stalled = live(program, {in(3), in(1)}, shared).diagnosis;
  EXPECT_EQ(stalled.see, "sharing/capture") << format_diagnosis(stalled);
  EXPECT_TRUE(stalled.culprits.empty());
  EXPECT_NE(live(program, {in(3), in(1)}).diagnosis.cause, Cause::sharing);
  EXPECT_EQ(live(program, {in(1), in(1)}, shared).diagnosis.cause, Cause::platform);
}

TEST(Diagnose, OnlyARelaunchThatHasBegunExcusesAStalledGraphLaunch) {
  const std::string program =
      "ranks 2;rank all:;warm_up;capture_begin g;all_reduce count=1;capture_end;barrier;repeat "
      "2;graph_launch g;end";
  const Deployment shared{Layout::threads, {}, {0, 0}};
  const auto result = live(program, {in(6), in(8)}, shared);
  EXPECT_TRUE(result.settled);
  EXPECT_EQ(result.diagnosis.see, "sharing/graph-relaunch");
  EXPECT_EQ(live(program, {in(6), in(6)}, shared).diagnosis.cause, Cause::platform);
  EXPECT_EQ(live(program, {in(8), in(8)}, shared).diagnosis.cause, Cause::platform);
  EXPECT_EQ(live(program, {in(6), in(8)}).diagnosis.cause, Cause::platform);
}

TEST(Diagnose, AMismatchCountsOnceTwoSidesHaveMadeIt) {
  const std::string program =
      "ranks 3;rank all:;warm_up;rank 2:;sleep 1min;all_reduce count=2;rank 0,1:;all_reduce count=1";
  EXPECT_EQ(live(program, {in(2), in(2), in(1)}).diagnosis.cause, Cause::platform);
  const auto result = live(program, {in(2), in(2), in(3)});
  EXPECT_EQ(result.diagnosis.cause, Cause::mismatch);
  EXPECT_EQ(result.diagnosis.culprits, std::vector{2});
  EXPECT_EQ(result.diagnosis.victims, (std::vector{0, 1}));
}

}  // namespace
}  // namespace scn
