#include <gtest/gtest.h>

#include <algorithm>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

/// Semicolons separate the lines, and the first step is on line 3.
Diagnosis diagnosis_of(std::string text, int ranks = 4) {
  std::ranges::replace(text, ';', '\n');
  return check(expand(case_from_text("t", "expect error\n" + text), ranks)).diagnosis;
}

std::string answer_to(const std::string& text, int ranks = 4) {
  return std::string(split(diagnosis_of("ranks 1..;" + text, ranks).explanation, '\n').front());
}

TEST(Wording, TheFirstLineIsTheAnswer) {
  EXPECT_EQ(answer_to("rank 0..2:;all_reduce count=4194304;rank 3:;all_reduce count=1024"),
            "Rank 3 passes count=1024 to all_reduce (line 6); ranks 0..2 pass count=4194304 to all_reduce "
            "(line 4).");
  EXPECT_EQ(answer_to("rank 0..2:;all_reduce count=1;rank 3:;broadcast count=1"),
            "Rank 3 calls broadcast (line 6); ranks 0..2 call all_reduce (line 4).");
  EXPECT_EQ(answer_to("rank all:;warm_up;recv from=prev count=1;send to=next count=1"),
            "Ranks 0..3 wait for each other: each is stuck in recv, so none gets to its send.");
  EXPECT_EQ(answer_to("rank 0..2:;all_reduce count=1"),
            "Rank 3 never makes the call that rank 0's all_reduce (line 4) waits for.");
  EXPECT_EQ(answer_to("rank 0:;recv from=0 count=1"),
            "Rank 0's recv (line 4) names the rank itself, but its group has no matching send to itself.");
}

TEST(Wording, EachWaitHasALineAndALongChainIsCut) {
  const std::string ring = "ranks 1..;rank all:;warm_up;recv from=prev count=1;send to=next count=1";
  const std::string three = diagnosis_of(ring, 3).explanation;
  ASSERT_EQ(split(three, '\n').size(), 5U) << three;
  EXPECT_EQ(split(three, '\n')[1],
            "Rank 0's recv (line 5) waits for rank 2's send (line 6), queued behind its recv (line 5).");
  EXPECT_EQ(split(diagnosis_of(ring, 100).explanation, '\n').at(7),
            "The chain goes on for 94 more waits, and ends at rank 0.");
}

TEST(Wording, ACycleOfAllRanksNamesTheFewThatAreOutOfStep) {
  const auto answer = [](const std::string& few, const std::string& most) {
    return answer_to(
        strformat("comm other;rank all:;warm_up;rank {}:;all_reduce count=1 comm=other;all_reduce count=1;"
                  "rank {}:;all_reduce count=1;all_reduce count=1 comm=other",
                  few, most));
  };
  EXPECT_EQ(answer("2", "0,1,3"),
            "Rank 2 swapped two calls, and made all_reduce count=1 on 'other' (line 7) before "
            "all_reduce count=1 on 'world' (line 10).");
  EXPECT_TRUE(answer("2,3", "0,1").starts_with("Ranks 0..3 wait for each other"));
}

TEST(Wording, AGroupIsShownByTheCallThatIsStuck) {
  const Diagnosis diagnosis = diagnosis_of(
      "ranks 3;rank all:;warm_up;rank 0:;group_start;send to=1 count=1;recv from=1 count=1;recv from=2 "
      "count=1;group_end;"
      "rank 1:;group_start;recv from=0 count=1;send to=0 count=1;group_end");
  const auto stream = std::ranges::find(diagnosis.positions, Position::Kind::stream, &Position::kind);
  ASSERT_NE(stream, diagnosis.positions.end());
  EXPECT_EQ(stream->text, "recv from=2 count=1");
}

TEST(Wording, NoLineIsWiderThanTheTerminal) {
  const Diagnosis diagnosis = diagnosis_of(
      "ranks 4;stream gradients;rank all:;warm_up;recv from=prev count=1048576 type=bfloat16 "
      "stream=gradients;"
      "send to=next count=1048576 type=bfloat16 stream=gradients");
  const auto letters = [](std::string text) {
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  };
  for (const std::size_t width : {40, 60, 80, 100}) {
    const std::string text = format_diagnosis(diagnosis, width);
    for (const std::string_view line : split(text, '\n')) EXPECT_LE(line.size(), width) << text;
    EXPECT_EQ(letters(text), letters(format_diagnosis(diagnosis, 1000)));
  }
}

}  // namespace
}  // namespace scn
