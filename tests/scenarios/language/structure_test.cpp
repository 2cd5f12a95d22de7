// Conditions, values, definitions and ranges.
#include <gtest/gtest.h>

#include <algorithm>

#include "scenarios/language/print.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

/// Semicolons separate the lines.
Program expanded(std::string text) {
  std::ranges::replace(text, ';', '\n');
  return expand(case_from_text("t.scn", text), 4);
}

/// The counts of each rank's steps, with a bar between the ranks.
std::string counts(const std::string& text) {
  std::vector<std::string> ranks;
  for (const auto& steps : expanded("ranks 4;" + text).steps) {
    std::vector<std::string> own;
    for (const Step& step : steps) {
      if (is_transfer(step.op)) own.push_back(std::to_string(step.count));
    }
    ranks.push_back(join(own, " "));
  }
  return join(ranks, "|");
}

std::string refusal(const std::string& text) {
  try {
    expanded("ranks 4;" + text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Structure, EachRankTakesTheFirstBranchThatHolds) {
  EXPECT_EQ(
      counts("rank all:;if rank == 0;reduce count=1;else if rank>=2 and rank != last;reduce count=2;else;"
             "reduce count=3;end;reduce count=9"),
      "1 9|3 9|2 9|3 9");
  EXPECT_EQ(counts("rank all:;IF rank<1 OR rank>1 AND rank<=2;reduce count=1;end"), "1||1|");
  EXPECT_EQ(counts("param mode=fast-path;rank 0:;if $mode == fast-path;reduce count=1;end;if "
                   "$mode==slow;reduce count=2;end"),
            "1|||");
}

TEST(Structure, OneSidedCallsAndGrowsSayWhatTheyNeed) {
  const std::string window = "rank all:;window_register;";
  const std::string grown = "comm few ranks=0,1;comm big init=manual;rank all:;";
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"rank all:;signal to=next", "needs a window_register"},
           {window + "signal to=rank", "another rank"},
           {window + "put to=next count=4", "put of 16 bytes meets no call"},
           {window + "signal to=next;wait_signal from=prev count=1", "meets no call"},
           {window + "signal to=next;signal to=next stream=legacy", "several streams"},
           {window + "group_start;signal to=next;group_end", "inside a group"},
           {grown + "comm_init big parent=fwe", "no rank has a communicator 'fwe'"},
           {grown + "comm_init big parent=world", "and then new ones"},
           {grown + "rank 0:;comm_init big;rank 1:;comm_init big parent=few", "the same parent="},
           {grown + "rank 0,1:;comm_destroy few;rank all:;comm_init big parent=few", "after closing it"}})
    EXPECT_TRUE(contains(refusal(text), words)) << text << '\n' << refusal(text);
}

TEST(Structure, NumbersTakeMinMaxAndComparisons) {
  EXPECT_EQ(counts("rank all:;reduce count=min(rank, 2)*max(1,10,3)+(rank==3)"), "0|10|20|21");
  EXPECT_EQ(counts("rank min(1,last),max(2,3):;for n in min(7,8),9;reduce count=$n;end"), "|7 9||7 9");
}

TEST(Structure, AParameterIsAValue) {
  EXPECT_EQ(
      counts("param a=1+1 b=$a*4 c=-1;rank 0:;reduce count=$b;reduce count=9-$a;reduce count=8/$b+5+$c"),
      "8 7 5|||");
  EXPECT_EQ(counts("param n=4*2 c=a-b;comm x-a-b;rank 0:;reduce size=${n}KiB comm=x-$c"), "2048|||");
}

TEST(Structure, AValueHoldsToTheEndOfItsBody) {
  EXPECT_EQ(
      counts("let half=ranks/2;let side=rank/$half;rank $half..:;reduce count=$side;rank all:;"
             "for i in 1..2;let size=$i*1KiB;reduce size=$size;end;let size=rank-1;reduce count=3-$size"),
      "256 512 4|256 512 3|1 256 512 2|1 256 512 1");
  EXPECT_TRUE(contains(refusal("rank all:;if 1;let a=1;end;reduce count=$a"), "defines '$a'"));
}

TEST(Structure, ADefinitionSeesItsParametersAndTheFilesVariablesAlone) {
  EXPECT_EQ(counts("let base=10*rank;define one n;reduce count=$base+$n*2;end;define two n;use one "
                   "n=$n+1;use one n=0;end;"
                   "rank 0,1:;for n in 1..1;use two n=$n;end"),
            "4 0|14 10||");
  EXPECT_TRUE(
      contains(refusal("define f;reduce count=$i;end;rank 0:;for i in 1..2;use f;end"), "defines '$i'"));
}

TEST(Structure, ALineFollowsItsVariablesInWhateverOrderTheyChange) {
  EXPECT_EQ(counts("rank all:;for a in rank..3;for b in 1,11;reduce count=${A}0*$b;end;end"),
            "0 0 10 110 20 220 30 330|10 110 20 220 30 330|20 220 30 330|30 330");
  EXPECT_EQ(
      counts("define f a b;reduce count=$a+$b;end;rank 0:;for i in 1..2;use f a=1 b=11;use f a=11 b=1$i;"
             "reduce count=$i;end"),
      "12 22 1 12 23 2|||");
  EXPECT_EQ(counts("rank 0:;for a in 1,11;for b in 12,2;reduce count=$a+$b;end;end"), "13 3 23 13|||");
}

TEST(Structure, ALineMayHaveMoreFormsThanAreKept) {
  constexpr std::uint64_t kRounds = 33'000;
  const Program program =
      expanded(strformat("ranks 2;rank all:;for i in 1..{};reduce count=$i;end", kRounds));
  for (std::uint64_t round = 0; round < kRounds; ++round) ASSERT_EQ(program.steps[1][round].count, round + 1);
}

TEST(Structure, RangesTakeAStride) {
  EXPECT_EQ(counts("rank 1..last by 2:;for n in 0..7 by 3;reduce count=$n;end"), "|0 3 6||0 3 6");
  EXPECT_EQ(expanded("ranks 8;comm c ranks=1.. by ranks/2").comms[1].members(), (std::vector{1, 5}));
}

TEST(Structure, ALoopGoesOverThePeersOfASplit) {
  EXPECT_EQ(counts("rank all:;comm_split part color=min(rank,1);for p in others comm=part;send to=$p "
                   "count=$p comm=part;end"),
            "|1 2|0 2|0 1");
}

TEST(Structure, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> examples{
      {"rank all:;if rank=0;end", "takes '=='"},
      {"rank all:;if rnak==0;end", "did you mean 'rank'"},
      {"rank all:;if rank>0:;end", "takes no ':'"},
      {"rank all:;if rank>0 and;end", "joined by"},
      {"rank all:;if 1;else;else;end", "`else` without `if`"},
      {"rank all:;if 1;rank 0:", "`if` without `end`"},
      {"rank all:;let a=1;let a=2", "a variable already"},
      {"rank all:;let a=1;for a in 1..2;end", "a variable already"},
      {"param b=$a;param a=1", "defines '$a'"},
      {"rank 0..3 by 0:;free", "cannot go by 0"},
      {"define f;use f;end;rank 0:;use f", "cannot use itself"},
      {"define f n;end;rank 0:;use f", "needs n="},
      {"define f;end;rank 0:;use f n=1", "no parameter 'n'"},
      {"define send_on;end;rank 0:;use send_no", "did you mean 'send_on'"},
      {"rank all:;if 1;repeat 9999;repeat 9999;free;end;end;end", "over the limit"},
      {"rank all:;if 1;repeat 999999999999;end;end", "over the limit"},
      {"rank 0:;lock a", "lock without unlock"},
      {"rank 0:;lock a;lock a", "holds 'a' already"},
      {"rank 0:;window_deregister", "nothing of this kind"},
      {"rank 0:;comm_revoke;reduce count=1", "has revoked"},
      {"comm c min_ctas=4", "only with a max_ctas"},
      {"env NCCL_ALGO=Ring ranks=0,1;env NCCL_ALGO=Tree ranks=1..", "rank 1 gets two values"},
      {"env NCCL_ALGO=Ring;env NCCL_ALGO=Tree ranks=2", "rank 2 gets two values"},
      {"layout threads;env NCCL_ALGO=Tree ranks=2", "needs `layout processes`"},
  };
  for (const auto& [text, cause] : examples)
    EXPECT_TRUE(contains(refusal(text), cause)) << text << '\n' << refusal(text);
}

TEST(Structure, ValuesMadeOfOthersCannotGrowWithoutEnd) {
  std::string text = "param p0=11";
  for (int level = 1; level < 60; ++level) text += strformat(";param p{0}=$p{1}$p{1}", level, level - 1);
  EXPECT_TRUE(contains(refusal(text), "over the limit of 256"));
}

TEST(Structure, PrintingKeepsTheNewerSteps) {
  const std::string printed = print_scenario(
      expanded(
          "ranks 2;comm c split_share=yes cta_policy=zero;comm pair;env NCCL_ALGO=Ring ranks=1;rank "
          "all:;window_register c;"
          "all_gather count=4 comm=c;kernel 1ms input=previous;barrier comm=pair;comm_destroy c;comm_init c"),
      {});
  for (const char* part : {"NCCL_ALGO=Ring ranks=1", "cta_policy=zero split_share=1", "input=previous",
                           "barrier comm=pair", "init=manual"})
    EXPECT_TRUE(contains(printed, part)) << part << '\n' << printed;
  EXPECT_EQ(print_scenario(expanded(printed), {}), printed);
}

TEST(Structure, AnEventThatNoRankRecordsGetsAWarning) {
  const auto warnings = warnings_about(
      expanded("ranks 2;rank 0:;event_record ready;rank all:;stream_wait ready;stream_wait redy"));
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(warnings[0].starts_with("t.scn:6: warning") && warnings[0].ends_with("did you mean 'ready'?"));
}

}  // namespace
}  // namespace scn
