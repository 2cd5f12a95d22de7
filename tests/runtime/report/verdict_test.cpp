#include <gtest/gtest.h>

#include "runtime/report/verdict/findings.hpp"
#include "runtime/report/verdict/node_verdict.hpp"

namespace scn {
namespace {

Result failed_on(const std::string& name, std::vector<int> devices,
                 const std::vector<int>& faulty_ranks = {}) {
  Result result{
      .name = name, .status = Status::fail, .outcome = Outcome::wrong_data, .devices = std::move(devices)};
  for (const int rank : faulty_ranks) result.faults.push_back({.rank = rank});
  return result;
}

Report node_with(std::vector<Result> results) {
  results.resize(results.size() + 5, {.name = "fine", .status = Status::pass, .devices = {0, 1, 2, 3}});
  return {.stack = {.host = "n1"}, .results = std::move(results)};
}

std::string suspects(const Report& report) {
  return rank_ranges(common_gpus(report, failures_of(report)).gpus);
}

TEST(NodeVerdict, NamesTheGpuOrLinkThatAllFailuresShare) {
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1, 2, 3}, {2, 3}), failed_on("b", {2, 3}, {0})})), "2");
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1}), failed_on("b", {1, 2})})), "1");
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1, 2, 3}), failed_on("b", {2, 3})})), "2,3");
}

TEST(NodeVerdict, NamesNoGpuOnThinEvidence) {
  const std::vector<Result> two = {failed_on("a", {0, 1}, {1}), failed_on("b", {0, 1}, {1})};
  EXPECT_EQ(suspects(node_with({failed_on("a:x", {0, 1}, {1}), failed_on("a:y", {0, 1}, {1})})), "");
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1}), failed_on("b", {0, 1})})), "");
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1}, {1}), failed_on("b", {2, 3}, {1})})), "");
  EXPECT_EQ(suspects(node_with({failed_on("a", {0, 1}, {1}), failed_on("b", {0, 1}, {-1, 1})})), "");
  Report spread = node_with(two);
  EXPECT_EQ(suspects(spread), "1");
  spread.other_stacks.resize(1);
  EXPECT_EQ(suspects(spread), "");
}

TEST(NodeVerdict, OnlyACorrectBuiltInProgramOrAnAlarmFailsTheNode) {
  EXPECT_EQ(verdict_on(node_with({})).state, Health::passed);
  EXPECT_EQ(verdict_on(node_with({{.status = Status::fail}})).state, Health::failed);
  EXPECT_EQ(verdict_on(node_with({{.status = Status::fail, .built_in = false}})).state, Health::undecided);
  EXPECT_EQ(verdict_on(node_with({{.status = Status::fail, .expect = Verdict::hang}})).state,
            Health::undecided);
  Report stopped = node_with({});
  stopped.stopped_because = "a worker will not die";
  EXPECT_EQ(verdict_on(stopped).state, Health::failed);
  stopped.partial = true;
  EXPECT_EQ(verdict_on(stopped).state, Health::undecided);
}

TEST(NodeVerdict, TheObstacleOfASkipDecidesAndItsWordsDoNot) {
  const auto with_skip = [](Obstacle obstacle, const std::string& reason) {
    return verdict_on(node_with({{.reason = reason, .tags = {"quick"}, .obstacle = obstacle}})).state;
  };
  EXPECT_EQ(with_skip(Obstacle::memory, "over --max-memory"), Health::undecided);
  EXPECT_EQ(with_skip(Obstacle::limit, "too little memory"), Health::passed);
  EXPECT_EQ(with_skip(Obstacle::unsupported, ""), Health::passed);
}

TEST(NodeVerdict, AWorkerThatWillNotDieFailsTheNodeEvenInMidRun) {
  Report report = node_with({});
  report.partial = report.unkillable_worker = true;
  EXPECT_EQ(verdict_on(report).state, Health::failed);
}

TEST(NodeVerdict, ARunThatDidNotVerifyTheCollectivesDoesNotPass) {
  Report report = node_with({});
  report.verified_collectives.emplace();
  EXPECT_EQ(verdict_on(report).state, Health::undecided);
}

TEST(NodeVerdict, ExpectedHangsAloneDoNotPassTheNode) {
  Report report = node_with({});
  for (Result& result : report.results) result.expect = Verdict::hang;
  EXPECT_EQ(verdict_on(report).state, Health::undecided);
}

}  // namespace
}  // namespace scn
