#include "scenarios/shrink/shrink.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace scn {
namespace {

Specimen shrunk(const std::string& text, const ShrinkOptions& options = {}) {
  const Case the_case = case_from_text("job.scn", text);
  return shrink(make_specimen(the_case, the_case.max_ranks, options), options);
}

std::vector<int> original_culprits(const Specimen& specimen) {
  std::vector<int> ranks = specimen.prediction.diagnosis.culprits;
  for (int& rank : ranks) rank = specimen.original_rank.at(static_cast<std::size_t>(rank));
  return ranks;
}

const std::string kTraining = R"(
ranks 16
env NCCL_ALGO=Ring
comm data
stream side
rank all:
  warm_up
  broadcast count=5000 type=int64 comm=data
  for layer in 1..30
    all_gather count=$layer*1000 type=float16 comm=data stream=side
    group_start
    send to=next count=64
    recv from=prev count=64
    group_end
    device_sync
  end
)";

TEST(Shrink, AnAbsentRankLeavesOneCall) {
  const Specimen minimal =
      shrunk(kTraining + "rank 0..10,12..:\n all_reduce count=9000 type=int8 comm=data stream=side\n");
  EXPECT_EQ(minimal.text(), "ranks 2\nexpect hang\n\nrank 0:\n  all_reduce count=1\n");
  EXPECT_EQ(original_culprits(minimal), std::vector{11});
}

TEST(Shrink, AMismatchKeepsAMajoritySoThatTheCulpritStays) {
  const Specimen minimal =
      shrunk(kTraining + "rank 0..4,6..:\n all_reduce count=9000\nrank 5:\n all_reduce count=70\n");
  EXPECT_EQ(minimal.prediction.diagnosis.cause, Cause::mismatch);
  EXPECT_EQ(original_culprits(minimal), std::vector{5});
  EXPECT_EQ(minimal.program.ranks(), 3);
  EXPECT_EQ(written_steps(minimal.program), 3U);
}

TEST(Shrink, SwappedCallsDoNotBecomeAMissingOne) {
  const Specimen minimal =
      shrunk(kTraining +
             "rank 0..4,6..:\n all_reduce count=8\n stream_sync\n all_reduce count=8 comm=data\n"
             "rank 5:\n all_reduce count=8 comm=data\n stream_sync\n all_reduce count=8\n");
  EXPECT_EQ(original_culprits(minimal), std::vector{5});
  EXPECT_EQ(written_steps(minimal.program), 2U * minimal.program.ranks());
  EXPECT_TRUE(contains(minimal.prediction.diagnosis.explanation, "swapped two calls"));
}

TEST(Shrink, ARingStaysACycle) {
  const Specimen minimal =
      shrunk(kTraining + "rank all:\n recv from=prev count=99\n send to=next count=99\n");
  EXPECT_EQ(minimal.prediction.diagnosis.cause, Cause::cycle);
  EXPECT_EQ(minimal.program.ranks(), 2);
  EXPECT_TRUE(std::ranges::none_of(minimal.prediction.diagnosis.waits, &Wait::for_absent_call));
  // One message comes first. Without it, the two receives would also differ in what they connect.
  EXPECT_EQ(written_steps(minimal.program), 6U);
}

TEST(Shrink, GraphsAndHelperThreadsGoWhole) {
  const Specimen minimal = shrunk(R"(ranks 2
rank all thread loader:
  malloc
rank all:
  thread_start loader
  thread_join loader
  capture_begin g
  all_gather count=4
  capture_end
  graph_launch g
  graph_destroy g
rank 0:
  all_reduce count=4)");
  EXPECT_EQ(written_steps(minimal.program), 1U) << minimal.text();
}

TEST(Shrink, AFaultThatOnlyRunsCanShowKeepsWhatItNeeds) {
  const auto large_half = [](const Step& step) {
    return step.op == Op::all_gather && step.type == DataType::float16 && step.count >= 7000;
  };
  int runs = 0;
  const Specimen minimal = shrunk(kTraining, {.still_fails = [&](const Specimen& specimen) {
                                    ++runs;
                                    EXPECT_EQ(specimen.prediction.verdict, Verdict::ok);
                                    return specimen.program.ranks() >= 3 &&
                                           specimen.program.sets("NCCL_ALGO", "RING") &&
                                           specimen.program.any_step(large_half);
                                  }});
  EXPECT_EQ(minimal.program.ranks(), 3);
  EXPECT_EQ(written_steps(minimal.program), 3U) << minimal.text();
  EXPECT_LT(minimal.program.steps_of(0).front().count, 4 * 7000U);
  EXPECT_LT(runs, 60);
}

TEST(Shrink, DetailsCanBeLeftAlone) {
  const std::string text =
      shrunk(kTraining + "rank 0:\n all_reduce count=9000 type=int8\n", {.details = false}).text();
  for (const char* kept : {"warm_up", "NCCL_ALGO", "count=9000 type=int8"})
    EXPECT_NE(text.find(kept), std::string::npos) << text;
  EXPECT_EQ(text.find("all_gather"), std::string::npos);
}

TEST(Shrink, OutOfTimeItTriesNothing) {
  EXPECT_EQ(shrunk(kTraining + "rank 0:\n barrier\n", {.out_of_time = [] { return true; }}).program.ranks(),
            16);
}

}  // namespace
}  // namespace scn
