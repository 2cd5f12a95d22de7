#include "scenarios/program/matching.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

/// Semicolons separate the lines.
Program program_of(std::string text) {
  std::ranges::replace(text, ';', '\n');
  return expand(case_from_text("t", "ranks 2\nexpect error\ncomm b ranks=1,0\n" + text), 2);
}

/// For each step of rank 0, the step of rank 1 that it meets.
/// The value is -1 if rank 1 lacks that step, and -2 if the step meets nothing.
std::vector<int> partners(const std::string& text) {
  const Program program = program_of(text);
  const Matching matching(program);
  std::vector<int> found;
  for (StepIndex index = 0; index + 1 < program.steps_of(0).size(); ++index) {
    const auto sequence = sequence_of(program, program.steps_of(0)[index]);
    found.push_back(sequence ? static_cast<int>(matching.partner(0, index, *sequence, 1)) : -2);
  }
  return found;
}

bool agree(const std::string& first, const std::string& second) {
  const Program program = program_of("rank 0:;" + first + ";rank 1:;" + second);
  return Signature::of(program.steps_of(0)[0]) == Signature::of(program.steps_of(1)[0]);
}

TEST(Matching, TheKthCallMeetsTheKthOfItsOwnSequence) {
  EXPECT_EQ(
      partners("rank 0:;all_reduce count=1;send to=1 count=1;broadcast count=1;recv from=1 count=1;barrier;"
               "rank 1:;barrier;all_gather count=2;all_reduce count=1;recv from=0 count=1"),
      (std::vector{1, 3, 2, -1, 0}));
}

TEST(Matching, EachCommunicatorCountsAndNumbersByItself) {
  EXPECT_EQ(partners("rank 0:;all_reduce count=1;all_reduce count=1 comm=b;send to=0 count=1 comm=b;"
                     "rank 1:;recv from=0 count=1;recv from=1 count=1 comm=b;all_reduce count=1 "
                     "comm=b;all_reduce count=1"),
            (std::vector{3, 2, 1}));
}

TEST(Matching, AReplayMeetsADirectCallAndACaptureDoesNot) {
  EXPECT_EQ(
      partners(
          "rank 0:;capture_begin g;all_reduce count=1;capture_end;graph_launch g;rank 1:;all_reduce count=1"),
      (std::vector{-2, -1, -2, 0, -2}));
}

TEST(Matching, ACallThatIsNeverLaunchedOrIsRefusedMeetsNothing) {
  EXPECT_EQ(
      partners("rank 0:;broadcast count=1 root=5;group_start;all_reduce count=1;rank 1:;all_reduce count=1"),
      (std::vector{-2, -2, -2}));
}

TEST(Signature, TypesMatterOnlyToAReduction) {
  EXPECT_TRUE(agree("send to=1 count=256", "recv from=0 count=1024 type=int8"));
  EXPECT_TRUE(agree("all_gather count=2 type=int32", "all_gather count=1 type=float64"));
  EXPECT_FALSE(agree("send to=1 count=256", "recv from=0 count=256 type=int8"));
  EXPECT_FALSE(agree("all_reduce count=2 type=int32", "all_reduce count=2 type=float32"));
  EXPECT_FALSE(agree("all_reduce count=2 op=max", "all_reduce count=2"));
  EXPECT_FALSE(agree("broadcast count=2 root=1", "broadcast count=2"));
  EXPECT_FALSE(agree("all_gather count=2", "broadcast count=2"));
}

}  // namespace
}  // namespace scn
