// Following a diagnosis's fix must mend the scenario.
#include <gtest/gtest.h>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

Prediction check_steps(std::string text) {
  std::ranges::replace(text, ';', '\n');
  return check(expand(case_from_text("t", "ranks 4\nexpect error\nlayout processes\n" + text), 4),
               {.layout = Layout::processes});
}

struct Mending {
  std::string scenario;  ///< {} stands for the faulty lines
  std::string fault;
  std::string answer;               ///< how the explanation starts
  std::string fix;                  ///< how the fix starts
  std::vector<std::string> mended;  ///< the faulty lines after each way of following the fix
};

TEST(Advice, FollowingItMendsTheScenario) {
  const std::string loop =
      "comm other;rank all:;warm_up;for i in 0..5;all_reduce count=8;{};broadcast count=2;reduce_scatter "
      "count=4;end";
  const std::string pair = "rank all:;warm_up;{}";
  const std::string gather = "all_gather count=4";
  const std::string once = "if rank == 2 and $i == 4;";
  const std::string graphs =
      "stream side;rank all:;warm_up;capture_begin a;all_reduce count=8;capture_end;capture_begin "
      "b;all_reduce count=4;capture_end;graph_launch a;";
  const std::string mixing_off = "env NCCL_GRAPH_MIXING_SUPPORT=0;";
  const std::vector<Mending> rows{
      {loop,
       "if rank != 2 or $i != 4;" + gather + ";end",
       "Rank 2 skipped all_gather count=4",
       "Make the skipped call on that rank too.",
       {gather, "all_reduce count=1;if $i != 4;" + gather + ";end"}},
      {loop,
       once + gather + ";end",
       "Rank 2 made an extra call: all_gather count=4",
       "Remove the extra call, or make it on every rank",
       {"", "if $i == 4;" + gather + ";end"}},
      {loop,
       once + gather + " comm=other;end",
       "Rank 2 made an extra call: all_gather count=4 on 'other'",
       "Remove the extra call",
       {"", "if $i == 4;" + gather + " comm=other;end"}},
      {loop,
       once + "all_gather count=5;else;" + gather + ";end",
       "Rank 2 passes count=5 to all_gather",
       "Pass the same value on every rank.",
       {gather}},
      {loop,
       once + gather + " comm=other;reduce count=4;else;reduce count=4;" + gather + " comm=other;end",
       "Rank 2 swapped two calls",
       "Make the two calls in the same order",
       {"reduce count=4;" + gather + " comm=other"}},
      {pair,
       "rank 0:;all_reduce count=1;rank all:;all_reduce count=6",
       "Rank 0 made an extra call",
       "Remove the extra call",
       {"all_reduce count=6", "all_reduce count=1;all_reduce count=6"}},
      {pair,
       "repeat 3;all_reduce count=1+rank/3;end",
       "Rank 3 passes count=2",
       "Pass the same value",
       {"repeat 3;all_reduce count=1;end"}},
      {pair,
       "rank 0:;all_reduce count=1",
       "Rank 0 makes a call that most ranks never make",
       "Remove that call, or make it on every rank",
       {"", "all_reduce count=1"}},
      {"comm three ranks=0..2;" + pair,
       "rank 0..2:;all_reduce count=1",
       "Rank 3 never makes",
       "Call the collective on every rank",
       {"all_reduce count=1", "rank 0..2:;all_reduce count=1 comm=three"}},
      {pair,
       "rank 0:;recv from=1 count=1",
       "Rank 1 never makes",
       "Give every send a receive",
       {"rank 0:;recv from=1 count=1;rank 1:;send to=0 count=1"}},
      {pair,
       "recv from=prev count=1;send to=next count=1",
       "Ranks 0..3 wait for each other",
       "Put each rank's sends and receives in one group",
       {"group_start;recv from=prev count=1;send to=next count=1;group_end",
        "rank even:;send to=next count=1;recv from=prev count=1;rank odd:;recv from=prev count=1;send "
        "to=next count=1"}},
      {"comm other;" + pair,
       "rank even:;all_reduce count=1;all_reduce count=1 comm=other;rank odd:;all_reduce count=1 "
       "comm=other;all_reduce count=1",
       "Ranks 0..3 wait for each other",
       "Issue collectives in the same order",
       {"all_reduce count=1;all_reduce count=1 comm=other"}},
      {pair,
       "rank even:;all_reduce count=1;stream_sync;barrier;rank odd:;barrier;all_reduce count=1",
       "Ranks 0..3 wait for each other",
       "Put the barrier on the same side",
       {"all_reduce count=1;stream_sync;barrier"}},
      {pair,
       "rank 0:;send to=1 count=2;rank 1:;recv from=0 count=1",
       "Rank 1 passes count=1",
       "Give the receive the count and type of its send.",
       {"rank 0:;send to=1 count=2;rank 1:;recv from=0 count=2"}},
      {"rank 3:;group_start;rank all:;all_reduce count=1;{}",
       "",
       "Rank 3 never makes",
       "Close every group_start",
       {"rank 3:;group_end"}},
      {"{}",
       mixing_off + graphs + "graph_launch b stream=side",
       "Rank 0's all_reduce",
       "Unset NCCL_GRAPH_MIXING_SUPPORT.",
       {graphs + "graph_launch b stream=side", mixing_off + graphs + "graph_launch b",
        mixing_off + graphs + "event_record e;stream_wait e stream=side;graph_launch b stream=side"}},
      {"{}",
       mixing_off + graphs + "all_reduce count=2",
       "Rank 0's all_reduce",
       "Unset NCCL_GRAPH_MIXING_SUPPORT.",
       {mixing_off + graphs + "stream_sync;all_reduce count=2"}},
      {"rank all:;warm_up;thread_start helper;lock turn;all_reduce count=1;stream_sync;unlock "
       "turn;thread_join helper;{}",
       "rank all thread helper:;lock turn;broadcast count=1;stream_sync;unlock turn",
       "Rank 0's all_reduce (line 8) takes turns",
       "Make the calls from one thread",
       {"broadcast count=1;rank all thread helper:;lock turn;unlock turn"}},
  };
  for (const Mending& row : rows) {
    const auto with = [&](const std::string& lines) {
      return format_arguments(row.scenario, fmt::make_format_args(lines));
    };
    const Diagnosis diagnosis = check_steps(with(row.fault)).diagnosis;
    SCOPED_TRACE(with(row.fault) + '\n' + format_diagnosis(diagnosis));
    EXPECT_TRUE(diagnosis.explanation.starts_with(row.answer)) << row.answer;
    EXPECT_TRUE(diagnosis.fix.starts_with(row.fix)) << row.fix;
    for (const std::string& lines : row.mended)
      EXPECT_EQ(name_of(check_steps(with(lines)).verdict), "ok") << lines;
  }
}

}  // namespace
}  // namespace scn
