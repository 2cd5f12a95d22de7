#include <gtest/gtest.h>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

/// Semicolons separate the lines.
Prediction check_text(std::string text, const Deployment& deployment = {}) {
  std::replace(text.begin(), text.end(), ';', '\n');
  return check(expand(case_from_text("t", "expect error\n" + text), 4), deployment);
}

struct Example {
  std::string text;
  Verdict verdict;
  std::vector<int> culprits;
};

void expect_all(const std::vector<Example>& examples, const Deployment& deployment = {}) {
  for (const Example& example : examples) {
    const Prediction prediction = check_text(example.text, deployment);
    const std::string context = example.text + '\n' + format_diagnosis(prediction.diagnosis);
    EXPECT_EQ(name_of(prediction.verdict), name_of(example.verdict)) << context;
    EXPECT_EQ(prediction.diagnosis.culprits, example.culprits) << context;
    EXPECT_EQ(prediction.diagnosis.explanation.empty(), example.verdict == Verdict::ok) << context;
  }
}

constexpr Verdict kOk = Verdict::ok;
constexpr Verdict kMay = Verdict::may_hang;
constexpr Verdict kHang = Verdict::hang;
constexpr Verdict kUndefined = Verdict::undefined;

TEST(Check, PlainProgramsNeedNoWarmUp) {
  expect_all({
      {"ranks 4;rank all:;malloc;broadcast count=9 root=2;all_reduce count=9;"
       "stream_sync;copy_to_host;free;comm_destroy",
       kOk},
      {"ranks 4;rank all:;broadcast count=9;stream_sync;copy_to_host memory=pageable", kOk},
      {"ranks 2;rank 0:;send to=1 count=1;recv from=1 count=1;rank 1:;recv from=0 count=1;send to=0 count=1",
       kOk},
      {"ranks 4;rank even:;send to=next count=1;recv from=prev count=1;rank odd:;recv from=prev count=1;send "
       "to=next count=1",
       kOk},
      {"ranks 4;rank all:;group_start;for p in all;send to=$p count=$p;recv from=$p count=rank;end;group_end",
       kOk},
      {"ranks 4;comm b;stream s;rank all:;repeat 3;all_reduce count=1;all_gather count=1 comm=b stream=s;end",
       kOk},
      {"ranks 4;comm b;rank all:;group_start;all_reduce count=1 comm=b;all_gather count=1;group_end", kOk},
      {"ranks 4;rank all:;all_reduce count=1;comm_split h color=rank%2;all_reduce count=1 comm=h", kOk},
      {"ranks 2;rank all:;repeat 5000;all_reduce count=1;end;barrier", kOk},
      {"ranks 2;stream s;rank all:;all_reduce count=1;stream_sync;copy_to_host stream=s", kOk},
      {"ranks 2;rank all:;all_reduce count=1;comm_abort", kOk},
      {"ranks 1;rank 0:;all_reduce count=1;free;all_reduce count=1", kOk},
      {"ranks 3", kOk},
  });
}

TEST(Check, Locks) {
  const std::string init = "comm c init=manual;rank all:;lock gil;comm_init c;unlock gil";
  const std::string nested =
      "ranks 2;rank 0:;$gate a;lock x;lock y;unlock y;unlock x;un$gate a;rank 1:;lock b;lock y;lock x;unlock "
      "x;unlock y;unlock b";
  expect_all({
      {"ranks 3;" + init, kHang, {0, 1, 2}},
      {"ranks 2;rank all:;warm_up;repeat 3;lock gil;all_reduce count=1;unlock gil;stream_sync;end", kOk},
      {"ranks 2;rank all:;warm_up;lock gil;all_reduce count=1;stream_sync;unlock gil", kHang, {0, 1}},
      // What a rank may have waited for before it took the lock is over by then.
      {"ranks 2;rank 0:;lock a;unlock a;rank all:;all_reduce count=1;rank 1:;lock a;unlock a", kOk},
      // Only one order of taking the lock hangs; a barrier can rule that order out, or force it.
      {"ranks 2;rank 0:;lock a;barrier;unlock a;rank 1:;lock a;unlock a;barrier", kMay, {0, 1}},
      {"ranks 2;rank 0:;barrier;lock a;barrier;unlock a;rank 1:;lock a;unlock a;barrier;barrier", kOk},
      {"ranks 2;rank 0:;lock a;barrier;barrier;unlock a;rank 1:;barrier;lock a;unlock a;barrier",
       kHang,
       {0, 1}},
      // Opposite orders hang, unless one lock is held around both.
      {"param gate=lock;" + nested, kMay, {0, 1}},
      {"ranks 2;rank all:;lock a;rank 0:;lock x;lock y;rank 1:;lock y;lock x;rank all:;unlock x;unlock "
       "y;unlock a",
       kOk},
  });
  expect_all(
      {{"ranks 3;" + init, kOk},
       {"ranks 1;rank 0 thread t:;lock a;unlock a;rank 0:;lock a;thread_start t;thread_join t;unlock a",
        kHang,
        {0}}},
      {.layout = Layout::processes});
}

TEST(Check, TheHostsSide) {
  const std::string watchdog =
      "ranks 2;rank all thread t:;comm_abort;rank all:;warm_up;thread_start t;rank 0:;all_reduce "
      "count=1;stream_sync;";
  expect_all({
      {"ranks 4;comm a ranks=0,1;comm b ranks=2,3;rank 0,1:;barrier comm=a;barrier comm=a;rank 2,3:;barrier "
       "comm=b",
       kOk},
      {"ranks 2;comm a;rank 0:;barrier comm=a;barrier;rank 1:;barrier;barrier comm=a", kHang, {0, 1}},
      {"ranks 2;rank all:;repeat 2;comm_destroy;barrier;comm_init;end;all_reduce count=1", kOk},
      {"ranks 3;rank all:;comm_abort;rank 0,1:;comm_init", kHang, {2}},
      {watchdog + "thread_join t", kOk},
      {watchdog + "all_reduce count=1;thread_join t", kHang, {1}},
      {"ranks 2;stream s;rank all:;all_gather count=4 stream=s;kernel 1ms input=previous",
       kUndefined,
       {0, 1}},
      {"ranks 2;stream s;stream t;rank all:;all_gather count=4 stream=s;event_record e stream=s;stream_wait "
       "e;"
       "stream_wait e stream=t;kernel 1ms input=previous;kernel 0ms input=previous stream=t",
       kOk},
  });
  expect_all(
      {{"ranks 3;env NCCL_ALGO=Tree ranks=1;rank all:;all_reduce count=1", kUndefined, {1}},
       {"ranks 3;env NCCL_DEBUG=WARN ranks=1;env NCCL_ALGO=Tree ranks=all;rank all:;all_reduce count=1",
        kOk}},
      {.layout = Layout::processes});
}

TEST(Check, WindowsAndRegistrations) {
  expect_all({
      {"ranks 4;rank all:;window_register;all_reduce count=1;stream_sync;window_deregister", kOk},
      {"ranks 4;rank 1:;window_register", kHang, {1}},
      {"ranks 2;comm b;rank 0:;window_register;window_register b;rank 1:;window_register b;window_register",
       kHang,
       {0, 1}},
      {"ranks 2;rank all:;comm_register;all_reduce count=1;comm_deregister", kUndefined, {0, 1}},
  });
}

TEST(Check, CommunicatorsThatShareResourcesNeedOneOrder) {
  const std::string split = "ranks 3;comm world split_share=yes;stream s;rank all:;comm_split part;warm_up;";
  const std::string world = "all_reduce count=8;";
  const std::string part = "all_reduce count=8 comm=part;";
  const std::string others = split + "rank 0,1:;" + world + part + "rank 2:;";
  const std::string sends = split + "rank 0:;send to=1 count=8;send to=1 count=8 comm=part;rank 1:;";
  expect_all({
      {others + world + part, kOk},
      {others + part + world, kUndefined, {2}},
      {others + "all_reduce count=8 comm=part stream=s;" + world, kUndefined, {2}},
      {others + part, kUndefined, {2}},
      {sends + "recv from=0 count=8;recv from=0 count=8 comm=part", kOk},
      {sends + "recv from=0 count=8 comm=part;recv from=0 count=8", kUndefined, {0, 1}},
  });
}

TEST(Check, OneSidedCalls) {
  const std::string three = "ranks 3;stream s;rank all:;window_register;";
  const std::string ring = three + "signal to=next;wait_signal from=prev;";
  expect_all({
      {ring + "put to=prev count=9;wait_signal from=next count=9;copy_to_host memory=pinned", kOk},
      {ring + "rank 0:;signal to=1", kOk},
      {ring + "rank 0:;put to=1 count=9;rank 1:;wait_signal from=0 count=9;window_deregister",
       kUndefined,
       {1}},
      {ring + "rank 1:;wait_signal from=2", kHang, {2}},
      {three + "wait_signal from=prev;signal to=next", kHang, {0, 1, 2}},
      {three + "rank 0:;signal to=1;rank 1:;wait_signal from=0", kHang, {2}},
      {three + "put to=next count=9;wait_signal from=prev count=9;copy_on_device stream=s",
       kUndefined,
       {0, 1, 2}},
  });
}

TEST(Check, AGrowNeedsTheOldRanksAndTheNew) {
  const std::string shrunk = "ranks 3;comm big init=manual;rank 0,1:;comm_shrink few exclude=2;";
  expect_all({
      {shrunk + "rank all:;comm_init big parent=few;all_reduce count=1 comm=big", kOk},
      {shrunk + "rank 0,2:;comm_init big parent=few", kHang, {1}},
      {shrunk + "comm_init big parent=few", kHang, {2}},
  });
}

TEST(Check, ARefusalIsCertainOnlyIfNoLaunchOrderHangsFirst) {
  const std::string calls = "all_reduce count=1;reduce count=1 comm=c;group_end;";
  const std::string program = "rank all:;warm_up;rank 0:;group_start;" + calls + "rank 1:;" + calls;
  const std::string header = "ranks 2;comm c;";
  EXPECT_EQ(check_text(header + program).verdict, Verdict::error);
  EXPECT_EQ(check_text(header + "env CUDA_LAUNCH_BLOCKING=1;" + program).verdict, kUndefined);
}

TEST(Check, ACallMayOvertakeOneThatIsLaunchedInTheBackground) {
  const std::string first =
      "ranks 2;comm c blocking=no;stream s;rank all:;warm_up;all_reduce count=1 comm=c stream=s;";
  expect_all({{first + "comm_poll c;all_gather count=1", kOk},
              {first + "all_gather count=1;comm_poll c", kMay, {0, 1}}});
}

TEST(Check, AFixFitsItsCase) {
  const auto fix_for = [](const std::string& text) { return check_text(text).diagnosis.fix; };
  EXPECT_TRUE(
      contains(fix_for("ranks 2;stream s blocking;rank all:;warm_up;rank 0:;recv from=1 count=1 stream=s;"
                       "copy_to_device blocking=yes;barrier;rank 1:;barrier;send to=0 count=1"),
               "non-blocking stream"));
  EXPECT_TRUE(contains(
      fix_for("ranks 2;rank all:;warm_up;rank 0:;recv from=1 count=1;send to=1 count=1;recv from=1 count=1;"
              "rank 1:;recv from=0 count=1;send to=0 count=1"),
      "every receive a send"));
  for (const char* call : {"comm_abort", "comm_destroy", "all_reduce count=1"})
    EXPECT_TRUE(contains(fix_for(std::string("ranks 3;rank 2:;exit;rank 0,1:;") + call), "Rank 2 has left"))
        << call;
}

TEST(Check, WhatRandomProgramsFound) {
  expect_all({
      // The mismatch may hang before the bad root is reached.
      {"ranks 2;rank all:;gather count=1 root=rank;stream_sync;broadcast count=1 root=9", kUndefined, {0, 1}},
      // So may the free, which can wait for the peer's kernel.
      {"ranks 2;rank all:;warm_up;rank 0:;free;all_reduce count=1;group_end;rank 1:;all_reduce count=1",
       kUndefined,
       {0}},
      // The send connects to the peer's all_to_all, and takes its place in the queue.
      {"ranks 2;rank 0:;send to=1 count=1;rank all:;all_to_all count=2", kUndefined, {0, 1}},
      {"ranks 2;rank 0:;recv from=1 count=2;rank all:;all_to_all count=2;stream_sync;rank 1:;send to=0 "
       "count=2",
       kUndefined,
       {0, 1}},
  });
  const Prediction both_grouped = check_text(
      "ranks 2;rank all:;group_start;send to=next count=1 stream=legacy;recv from=prev count=1;group_end",
      {.device_of = {0, 0}});
  EXPECT_EQ(both_grouped.diagnosis.cause, Cause::sharing);
  const std::string copy_first =
      "ranks 2;stream s blocking;rank all:;warm_up;rank 1:;copy_to_device memory=pinned blocking=yes;send "
      "to=0 "
      "count=1;rank 0:;";
  for (const char* holder :
       {"group_start;send to=0 count=1;recv from=0 count=1 stream=s;recv from=1 count=1;group_end",
        "recv from=1 count=1;event_record e;stream_wait e stream=s"}) {
    EXPECT_EQ(check_text(copy_first + holder).verdict, kOk);
    EXPECT_EQ(check_text(copy_first + holder, {.device_of = {0, 0}}).diagnosis.cause, Cause::sharing)
        << holder;
  }
}

TEST(Check, AnExtraCallIsTheCallersFaultUnlessTheOthersAbortItsCommunicator) {
  const std::string start = "ranks 4;comm other ranks=0..3;rank 0:;";
  const std::string others_abort = ";rank 1..:;comm_abort other";
  expect_all({{start + "barrier" + others_abort, kHang, {0}},
              {start + "all_reduce count=1" + others_abort, kHang, {0}},
              {start + "all_reduce count=1 comm=other" + others_abort, kHang, {1, 2, 3}}});
}

TEST(Check, VictimsAreNotCulprits) {
  expect_all({
      {"ranks 4;rank 0..2:;all_reduce count=1", kHang, {3}},
      // It skips the collective, and then waits at the barrier for those whom it left behind.
      {"ranks 3;rank 0,1:;all_reduce count=1;stream_sync;rank all:;barrier", kHang, {2}},
      {"ranks 3;rank all:;warm_up;rank 0,1:;recv from=1-rank count=1;send to=1-rank count=1;rank "
       "all:;all_reduce count=1",
       kHang,
       {0, 1}},
      {"ranks 3;rank 0:;recv from=1 count=1;rank 1:;recv from=2 count=1;send to=0 count=1", kHang, {2}},
      {"ranks 3;rank 0:;recv from=1 count=1;rank 1:;recv from=2 count=1", kHang, {2}},
      {"ranks 3;rank 1,2:;broadcast count=1 root=0", kHang, {0}},
      {"ranks 5;rank 1,3:;all_reduce count=2;rank even:;all_reduce count=1", kUndefined, {1, 3}},
      {"ranks 4;rank all:;all_reduce count=rank/2+1", kUndefined, {0, 1, 2, 3}},
      {"ranks 4;rank 0,1:;all_reduce count=1;rank 2:;all_reduce count=2", kUndefined, {2}},
  });
}

TEST(Check, OnlyWhatIsReachedCounts) {
  expect_all({
      {"ranks 2;rank 0:;barrier;rank all:;all_reduce count=rank+1", kHang, {1}},
      {"ranks 2;rank 0:;barrier;broadcast count=1 root=7", kHang, {1}},
      {"ranks 2;rank 1:;broadcast count=1 root=7", Verdict::error, {1}},
      {"ranks 2;rank 1:;group_end", Verdict::error, {1}},
      {"ranks 2;rank all:;group_start;all_reduce count=1", kUndefined, {0, 1}},
  });
}

TEST(Check, FirstUseBlocksTheHost) {
  const std::string crossed = "rank 0:;send to=1 count=1;barrier;rank 1:;barrier;recv from=0 count=1";
  const std::string relay =
      "rank 0:;group_start;send to=1 count=1;send to=2 count=1;group_end;rank 1:;recv from=0 count=1;send "
      "to=2 count=1;"
      "rank 2:;recv from=1 count=1;recv from=0 count=1";
  expect_all({
      {"ranks 2;" + crossed, kHang, {0, 1}},
      {"ranks 2;rank all:;warm_up;" + crossed, kOk},
      {"ranks 3;rank all:;send to=next count=1;recv from=prev count=1", kHang, {0, 1, 2}},
      {"ranks 3;" + relay, kMay, {1, 2}},
      {"ranks 3;rank all:;warm_up;" + relay, kOk},
  });
}

TEST(Check, GroupsHaveAnOrderInside) {
  const std::string warm = "ranks 2;comm b;rank all:;warm_up;";
  expect_all({
      {warm + "rank 0:;group_start;all_reduce count=1;all_reduce count=1 comm=b;group_end;rank 1:;all_reduce "
              "count=1;all_reduce count=1 comm=b",
       kMay,
       {0, 1}},
      {warm + "rank 0:;group_start;send to=1 count=1;all_reduce count=1;group_end;rank 1:;recv from=0 "
              "count=1;all_reduce count=1",
       kMay,
       {0, 1}},
      {warm + "rank 0:;group_start;send to=1 count=1;all_reduce count=1;group_end;rank 1:;all_reduce "
              "count=1;recv from=0 count=1",
       kOk},
      {warm + "rank 0:;group_start;send to=1 count=1;all_to_all count=1;group_end;rank "
              "1:;group_start;all_to_all count=1;recv from=0 count=1;group_end",
       kUndefined,
       {0, 1}},
  });
}

TEST(Check, KnowsTheLayoutAndWhoSharesAGpu) {
  const std::string late = "ranks 2;rank all:;warm_up;rank 1:;";
  const std::string then = ";rank all:;all_reduce count=1";
  expect_all({{late + "free" + then, kMay, {0, 1}},
              {late + "device_sync" + then, kOk},
              {late + "malloc" + then, kOk}});
  expect_all({{late + "free" + then, kOk}, {late + "device_sync" + then, kOk}},
             {Layout::processes, {}, {0, 0}});
  expect_all({{late + "free" + then, kMay, {0, 1}}, {late + "device_sync" + then, kMay, {}}},
             {Layout::threads, {}, {0, 0}});
  expect_all({{"ranks 2;env CUDA_LAUNCH_BLOCKING=1;rank all:;all_reduce count=1", kHang, {0, 1}}},
             {Layout::single_thread});
}

TEST(Check, ACaptureMayWaitForAnotherRanksGraphOnASharedGpu) {
  const std::string capture = "ranks 2;rank all:;warm_up;capture_begin g;all_reduce count=1;capture_end;";
  expect_all({{capture + "graph_launch g", kOk}});
  expect_all({{capture + "graph_launch g", kMay}, {capture + "barrier;graph_launch g", kOk}},
             {Layout::threads, {}, {0, 0}});
}

TEST(Check, ProcessesOnAnNvswitchMeetToRegisterBuffers) {
  const auto across_barrier = [](const std::string& before, const std::string& call,
                                 const std::string& after) {
    return "ranks 4;rank all:;warm_up;" + before + ";rank 1..:;barrier;rank all:;" + call +
           ";rank 0:;barrier;rank all:;" + after;
  };
  const Deployment processes{.layout = Layout::processes};
  for (const std::string& text :
       {across_barrier("", "capture_begin g;all_reduce count=8;capture_end", "graph_launch g"),
        across_barrier("comm_register", "all_gather count=8", "")}) {
    EXPECT_EQ(check_text(text).verdict, kOk) << text;
    EXPECT_EQ(check_text(text, processes).verdict, kMay) << text;
  }
  expect_all({{across_barrier("", "all_gather count=8", ""), kOk},
              {across_barrier("comm_register", "broadcast count=8", ""), kOk},
              {across_barrier("capture_begin g;all_reduce count=8;capture_end", "graph_launch g", ""), kOk}},
             processes);
}

TEST(Check, ARelaunchMayWaitForTheGraphAndStallItsGpu) {
  const std::string graph =
      "ranks 2;rank all:;warm_up;capture_begin g;all_reduce count=8;capture_end;barrier;";
  const std::string twice = "graph_launch g;graph_launch g;";
  expect_all({{graph + "rank 0:;barrier;rank all:;" + twice + "rank 1:;barrier", kMay, {0, 1}},
              {graph + "rank 0:;barrier;rank all:;graph_launch g;rank 1:;barrier", kOk},
              {graph + twice, kOk}});
  const Deployment shared{.device_of = {0, 0}};
  for (const std::string& steps :
       {twice, "rank 0:;barrier;" + twice + "rank 1:;graph_launch g;barrier;graph_launch g"}) {
    EXPECT_EQ(check_text(graph + steps, shared).diagnosis.see, "sharing/graph-relaunch") << steps;
  }
  expect_all({{graph + "repeat 3;graph_launch g;barrier;end", kOk},
              {graph + "repeat 3;graph_launch g;stream_sync;end", kOk}},
             shared);
}

TEST(Check, ACaptureBehindARunningCollectiveMayStallItsGpu) {
  const auto capture_after = [](const std::string& wait) {
    return "ranks 2;rank all:;warm_up;all_reduce count=8;" + wait +
           "capture_begin g;all_gather count=8;capture_end;barrier;graph_launch g";
  };
  const Deployment shared{.device_of = {0, 0}};
  const Prediction stalled = check_text(capture_after(""), shared);
  EXPECT_EQ(stalled.verdict, kMay);
  EXPECT_EQ(stalled.diagnosis.see, "sharing/capture") << format_diagnosis(stalled.diagnosis);
  EXPECT_TRUE(stalled.diagnosis.culprits.empty());
  expect_all({{capture_after(""), kOk}});
  expect_all({{capture_after(""), kOk}}, {Layout::processes, {}, {0, 0}});
  expect_all({{capture_after("stream_sync;"), kOk}, {capture_after("barrier;"), kOk}}, shared);
}

TEST(Check, APageableCopyStallsAConnectionThatIsMadeInTheBackground) {
  const auto program = [](const std::string& call, const std::string& copy) {
    return "ranks 2;comm late ranks=0,1 init=manual blocking=no;rank all:;comm_init late;comm_poll late;" +
           call + ";comm_poll late;rank 1:;" + copy;
  };
  for (const std::string call :
       {"all_reduce count=256 comm=late", "group_start;all_reduce count=256 comm=late;group_end"}) {
    expect_all({{program(call, "copy_to_host memory=pageable"), kMay, {0, 1}},
                {program(call, "copy_to_host memory=pinned"), kOk},
                {program(call, "stream_sync;copy_to_host memory=pageable"), kOk}});
  }
}

TEST(Check, APageableCopyStallsTheNextInItsContextAndDirection) {
  const auto loop = [](const std::string& copy) {
    return "ranks 2;rank all:;warm_up;repeat 2;all_reduce count=8;" + copy + ";end";
  };
  const auto late = [](const std::string& copy) {
    return "ranks 2;rank all:;warm_up;all_reduce count=8;rank 0:;all_reduce count=8;copy_to_host;rank 1:;" +
           copy + ";all_reduce count=8";
  };
  const Deployment shared{.device_of = {0, 0}};
  for (const std::string& program :
       {loop("copy_to_host"), loop("copy_to_device"), late("copy_to_host memory=pinned;copy_to_host")}) {
    EXPECT_EQ(check_text(program, shared).diagnosis.see, "sharing/pageable-copies") << program;
    expect_all({{program, kOk}});
    expect_all({{program, kOk}}, {Layout::processes, {}, {0, 0}});
  }
  expect_all({{loop("copy_to_host memory=pinned"), kOk},
              {loop("stream_sync;copy_to_host"), kOk},
              {loop("copy_to_host;barrier"), kOk},
              {late("copy_to_device"), kOk}},
             shared);
  // Two threads of one rank share a context wherever it runs.
  const auto helper = [](const std::string& memory) {
    return "ranks 2;stream s;rank all:;warm_up;rank 0:;thread_start t;copy_to_device;copy_to_host memory=" +
           memory + ";barrier;thread_join t;rank 0 thread t:;recv from=1 count=1 stream=s;" +
           "copy_to_host stream=s;rank 1:;barrier;send to=0 count=1";
  };
  expect_all({{helper("pageable"), kMay, {0, 1}}, {helper("pinned"), kOk}}, {Layout::processes});
}

TEST(Check, ACallThatWaitsInTheDriverStallsOtherThreadsLaunches) {
  const auto behind = [](const std::string& steps) {
    return "ranks 2;rank all:;warm_up;all_reduce count=8;rank 0:;" + steps;
  };
  for (const std::string call : {"free", "free_host", "lazy_kernel"}) {
    expect_all({{behind(call), kMay, {0, 1}},
                {behind("malloc;" + call), kMay, {0, 1}},
                {behind("stream_sync;" + call), kOk},
                {behind("barrier;" + call + ";rank 1:;barrier"), kOk}});
    expect_all({{behind(call), kOk}}, {Layout::processes});
  }
  EXPECT_NE(check_text(behind("free")).diagnosis.explanation.find("hold a lock"), std::string::npos);
  expect_all({{behind("malloc;malloc_host;device_sync;free_async"), kOk}});

  // Rank 0 has launched nothing, but may wait for rank 1's receive while it stalls rank 2's send.
  const auto bystander = [](const std::string& call, const std::string& between) {
    return "ranks 3;rank all:;warm_up;rank 0:;" + call + ";rank all:;" + between +
           ";rank 1:;recv from=2 count=1;rank 2:;send to=1 count=1";
  };
  expect_all({{bystander("free", "sleep 1ms"), kMay, {0, 1, 2}},
              {bystander("free", "barrier"), kOk},
              // A broadcast can end on one rank before another has launched it.
              {"ranks 3;rank all:;warm_up;broadcast count=9;stream_sync;free", kMay, {0, 1, 2}},
              {bystander("lazy_kernel", "sleep 1ms"), kOk}});
  EXPECT_EQ(check_text(bystander("lazy_kernel", "sleep 1ms"), {.device_of = {0, 0, 0}}).diagnosis.cause,
            Cause::sharing);
}

TEST(Check, WorkThatIsOverOrNotYetLaunchedHoldsNobodyUp) {
  const std::string helper = "rank all thread t:;broadcast count=8";
  expect_all({{"ranks 2;rank all:;warm_up;rank 0:;lazy_kernel;rank all:;thread_start t;" + helper, kOk},
              {"ranks 2;rank all:;warm_up;thread_start t;thread_join t;rank 0:;lazy_kernel;" + helper, kOk}});
  // Rank 0's messages to itself need nobody, but its send to rank 2 does.
  const Prediction prediction = check_text(
      "ranks 3;rank 1:;free_host;recv from=2 count=1;rank 0:;group_start;send to=0 count=1;recv from=0 "
      "count=1;"
      "send to=2 count=1;group_end;rank 2:;group_start;send to=1 count=1;recv from=0 count=1;group_end");
  EXPECT_EQ(prediction.verdict, kMay);
  EXPECT_EQ(prediction.diagnosis.see, "cuda/free-pinned");
}

TEST(Check, ASplitMayWaitForAKernelThatWaitsForIt) {
  expect_all({{"ranks 2;rank all:;warm_up;rank 0:;comm_split a;all_reduce count=1;rank 1:;all_reduce "
               "count=1;comm_split a",
               kMay,
               {0, 1}},
              {"ranks 3;comm p ranks=0,1;comm q ranks=1,2;rank all:;warm_up;rank 0,1:;comm_split a "
               "comm=p;rank 1,2:;all_reduce count=1 comm=q",
               kMay,
               {1, 2}}});
}

TEST(Check, AHelpersOwnStreamIsCreatedLateOnASharedGpu) {
  const std::string helper =
      "ranks 2;rank all:;warm_up;thread_start t;rank all thread t:;all_reduce count=1 stream=";
  expect_all({{helper + "per_thread", kOk}});
  expect_all({{helper + "per_thread", kMay}, {helper + "main", kOk}}, {Layout::threads, {}, {0, 0}});
}

TEST(Check, ADeviceSyncSpoilsAnotherThreadsCapture) {
  const std::string capture = ";capture_begin g;kernel 1us;capture_end";
  const std::string ranks = "ranks 2;rank 0:" + capture;
  expect_all({{ranks + ";rank 1:;device_sync", kOk},
              {"ranks 1;rank 0 thread t:;device_sync;rank 0:;thread_start t" + capture, kUndefined, {0}},
              {"ranks 1;rank 0 thread t:;device_sync;rank 0:;thread_start t;thread_join t" + capture, kOk}});
  expect_all({{ranks + ";rank 1:;device_sync", kUndefined}, {ranks + ";rank all:;barrier;device_sync", kOk}},
             {Layout::threads, {}, {0, 0}});
}

TEST(Check, KnowsTheGroupThatCrashesOneVersion) {
  const std::string mixed =
      "ranks 2;rank all:;group_start;all_reduce count=1;send to=next count=1;recv from=prev "
      "count=1;group_end";
  expect_all({{mixed, kUndefined}}, {.nccl_version = 22203});
  expect_all({{mixed, kOk}}, {.nccl_version = 22803});
}

TEST(Check, AnAbortFreesOnlyItsOwnRank) {
  expect_all({
      {"ranks 2;rank all:;warm_up;rank 0:;all_reduce count=1;rank all:;comm_abort", kOk},
      {"ranks 2;rank all:;warm_up;rank 0:;all_reduce count=1;stream_sync;rank all:;comm_abort", kHang, {1}},
      {"ranks 2;rank all:;warm_up;all_reduce count=1;rank 1:;stream_sync;rank all:;comm_abort", kMay, {0}},
  });
}

TEST(Check, ThreadsOfARankRace) {
  expect_all({
      {"ranks 1;stream s;rank 0 thread t:;device_sync;flag_set f by=host;rank 0:;thread_start t;flag_wait f",
       kMay,
       {0}},
      {"ranks 1;stream s;rank 0 thread t:;stream_sync stream=s;flag_set f by=host;rank 0:;thread_start "
       "t;flag_wait f",
       kOk},
      {"ranks 1;rank 0 thread t:;event_sync e;rank 0:;thread_start t;event_record e", kUndefined, {0}},
  });
}

TEST(Check, ThousandsOfRanksFitOnAScreen) {
  for (const char* steps :
       {"rank 0..2047:;all_reduce count=1", "rank all:;recv from=prev count=1;send to=next count=1",
        "rank all:;all_reduce count=rank+1",
        "rank even:;barrier;rank all:;all_reduce count=1;stream_sync;rank odd:;barrier"}) {
    const Diagnosis diagnosis = check_text(std::string("ranks 4096;") + steps).diagnosis;
    EXPECT_GE(diagnosis.culprits.size(), 2048U) << steps;
    EXPECT_LT(diagnosis.waits.size(), 40'000U) << steps;
    const std::string text = format_diagnosis(diagnosis);
    EXPECT_LT(text.size(), 2000U) << text;
  }
}

TEST(Format, DotKeepsTextAsText) {
  Diagnosis diagnosis;
  diagnosis.positions = {{0, Position::Kind::host, "host", 0, 3, "a\"]; evil\\"},
                         {1, Position::Kind::stream, "main", 0, 4, "b"}};
  diagnosis.waits = {{0, 1, "send", false, true}};
  const std::string dot = format_dot(diagnosis, "t");
  EXPECT_NE(dot.find(R"(p0 [label="rank 0 host\nline 3: a\"]; evil\\"];)"), std::string::npos) << dot;
  EXPECT_NE(dot.find(R"(p0 -> p1 [label="send", color=red, style=dashed];)"), std::string::npos) << dot;
}

TEST(Check, AGroupConnectsItsPeersBeforeItsCollectives) {
  const std::string steps =
      "rank 0:;group_start;all_reduce count=1;send to=1 count=1;group_end;rank 1..2:;all_reduce count=1;"
      "rank 1:;recv from=0 count=1";
  expect_all({{"ranks 3;" + steps, kMay, {0, 1}}, {"ranks 3;rank all:;warm_up;" + steps, kOk}});
}

TEST(Check, AnyWorkOnASharedLegacyStreamHoldsUpBlockingStreams) {
  for (const char* work : {"kernel 5us stream=legacy", "copy_to_host memory=pinned blocking=yes",
                           "copy_to_host blocking=yes", "event_record e stream=legacy"}) {
    const std::string text =
        std::string("ranks 2;stream s blocking;rank all:;warm_up;all_reduce count=1 stream=s;rank 0:;") +
        work;
    EXPECT_EQ(check_text(text).verdict, kOk) << work;
    EXPECT_EQ(check_text(text, {.device_of = {0, 0}}).diagnosis.cause, Cause::sharing) << work;
  }
}

TEST(Check, AThirdRanksLegacyWorkOrdersTheBlockingStreamsOfOthers) {
  const std::string pair =
      "ranks 3;stream s blocking;rank all:;warm_up;rank 0:;send to=1 count=1 stream=s;rank 1:;recv from=0 "
      "count=1 stream=s;";
  const std::string third = pair + "rank 2:;kernel 5us stream=legacy";
  EXPECT_EQ(check_text(pair, {.device_of = {0, 0, 0}}).verdict, kOk);
  EXPECT_EQ(check_text(third, {.device_of = {0, 0, 1}}).verdict, kOk);
  EXPECT_EQ(check_text(third, {.device_of = {0, 0, 0}}).diagnosis.cause, Cause::sharing);
}

TEST(Check, ABlockingLaunchMayWaitForTheOtherRanksOnItsGpu) {
  const std::string once = "ranks 2;env CUDA_LAUNCH_BLOCKING=1;rank all:;warm_up;all_reduce count=1;";
  EXPECT_EQ(check_text(once, {.device_of = {0, 0}}).verdict, kOk);
  EXPECT_EQ(check_text(once + "all_reduce count=1").verdict, kOk);
  EXPECT_EQ(check_text(once + "all_reduce count=1", {.device_of = {0, 0}}).diagnosis.cause, Cause::sharing);
}

TEST(Check, ARankThatLeavesASplitFirstMayStallTheOthersOnItsGpu) {
  const auto split = [](const std::string& color, const std::string& then) {
    return "ranks 3;rank all:;warm_up;comm_split part color=" + color + ";" + then + "all_reduce count=1";
  };
  const Deployment shared{.device_of = {0, 0, 0}};
  EXPECT_EQ(check_text(split("rank%2", ""), shared).diagnosis.cause, Cause::sharing);
  expect_all({{split("rank%2", "barrier;"), kOk}, {split("0", ""), kOk}}, shared);
  expect_all({{split("rank%2", ""), kOk}}, {.device_of = {0, 1, 2}});
}

TEST(Check, NcclCannotAverageFloat8OnOneRank) {
  const std::string call = "ranks 2;comm alone ranks=0;rank 0:;reduce_scatter comm=alone count=1 ";
  expect_all({{call + "type=float8e5m2 op=avg", kUndefined},
              {call + "type=float8e5m2 op=sum", kOk},
              {call + "type=float16 op=avg", kOk},
              {"ranks 2;rank all:;all_reduce count=1 type=float8e5m2 op=avg", kOk}});
}

TEST(Check, AGraphOfEmptyCollectivesMayNotHoldItsCommunicator) {
  const auto text = [](int count) {
    return strformat(
        "ranks 2;rank all:;warm_up;capture_begin g;all_reduce count={};capture_end;graph_launch "
        "g;comm_finalize",
        count);
  };
  EXPECT_EQ(check_text(text(0)).verdict, kMay);
  EXPECT_EQ(check_text(text(1)).verdict, kHang);
}

TEST(Check, ProgramsThatOnlyGiveWrongData) {
  const std::string sends =
      "ranks 2;rank 0:;send to=1 count=1 payload=1;send to=1 count=1 payload=2;rank 1:;";
  expect_all({
      {sends + "recv from=0 count=1 payload=2;recv from=0 count=1 payload=1", kUndefined, {1}},
      {sends + "recv from=0 count=1 payload=1;recv from=0 count=1", kOk},
      {"ranks 2;comm c blocking=no;rank all:;all_reduce count=1 comm=c stream=per_thread;comm_poll c",
       kUndefined,
       {0, 1}},
      {"ranks 2;rank all:;all_reduce count=1 stream=per_thread", kOk},
  });
}

}  // namespace
}  // namespace scn
