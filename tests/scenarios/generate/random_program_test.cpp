#include "scenarios/generate/random_program.hpp"

#include <gtest/gtest.h>

#include <set>

#include "scenarios/blame/scenario.hpp"

namespace scn {
namespace {

Program random_program(std::uint64_t seed, const RandomOptions& options) {
  const std::string text = random_scenario(seed, options);
  try {
    return expand(case_from_text("random", text), options.ranks);
  } catch (const InputError& error) {
    throw InputError(error.what() + ('\n' + text));
  }
}

TEST(RandomProgram, IsLegalAndUsesNearlyEveryStep) {
  std::set<Op> unused;
  for (const Operation& entry : operations()) {
    if (is_in_language(entry.op)) unused.insert(entry.op);
  }
  for (int seed = 0; seed < 600; ++seed) {
    for (const auto& steps :
         random_program(seed, {.ranks = 1 + seed % 5, .cold = seed % 2 == 0, .warm_up = seed == 0}).steps) {
      for (const Step& step : steps) unused.erase(step.op);
    }
  }
  EXPECT_EQ(unused, (std::set{Op::lazy_kernel, Op::exit, Op::timer_start, Op::timer_stop}));
}

TEST(RandomProgram, AsksNoMoreOfAnOldNcclThanItHas) {
  for (int seed = 0; seed < 100; ++seed) {
    EXPECT_LE(oldest_nccl(random_program(seed, {.nccl_version = 21701, .cold = true})), 21701) << seed;
  }
}

TEST(RandomProgram, DependsOnlyOnItsSeedAndNumber) {
  const auto text = [](std::uint64_t seed, std::uint64_t number) {
    const std::string whole = random_case({.seed = seed}, number).scenario->file->text();
    return whole.substr(whole.find('\n'));
  };
  EXPECT_EQ(text(5, 9), text(5, 9));
  EXPECT_NE(text(5, 9), text(5, 10));
  EXPECT_NE(text(5, 9), text(5 + (1ULL << 32U), 9));
}

// Every call is made in one order on all ranks, so only a call that may wait for other work can be a hazard.
TEST(RandomProgram, IsMostlyOkAndNeverACertainHangUnlessMutated) {
  int ok = 0;
  for (int seed = 0; seed < 300; ++seed) {
    const Program program = random_program(seed, {.ranks = 2 + seed % 3});
    const Verdict verdict = check(program).verdict;
    ok += verdict == Verdict::ok ? 1 : 0;
    EXPECT_TRUE(verdict != Verdict::hang && verdict != Verdict::error) << program.source->text();
  }
  EXPECT_GT(ok, 200);
}

TEST(RandomProgram, EveryHazardThatAFreeOrALoadAddsIsExplained) {
  for (std::size_t seed = 0; seed < 600; ++seed) {
    std::string text = random_scenario(seed, {.ranks = 3});
    const std::size_t line = text.find("\n  ", seed * 7919 % text.size());
    if (line == std::string::npos || text.find("capture_begin") != std::string::npos) continue;
    text.insert(line, seed % 2 == 0 ? "\n  free" : "\n  lazy_kernel");
    const Prediction prediction = check(expand(case_from_text("random", text), 3), {.device_of = {0, 0, 0}});
    EXPECT_EQ(prediction.verdict == Verdict::ok, prediction.diagnosis.explanation.empty()) << text;
  }
}

TEST(RandomProgram, MutationsReachEveryVerdict) {
  for (const std::string_view name : enum_names(Verdict{})) {
    const Verdict verdict = parse_enum<Verdict>(name, "verdict");
    const Case found = random_case({.seed = 1, .ranks = 3, .verdict = verdict}, 1);
    EXPECT_EQ(found.expect.verdict, verdict);
    EXPECT_EQ(check(expand(found, 3)).verdict, verdict);
  }
}

TEST(RandomProgram, ProgramsForAWarmWorkerLeaveItsCommunicatorsUsable) {
  for (int number = 0; number < 200; ++number) {
    const Case found = random_case({.seed = 2}, number);
    const Program program = expand(found, 4);
    const bool closes = program.any_step([](const Step& step) {
      return releases_comm(step.op) || step.op == Op::comm_finalize || step.op == Op::exit;
    });
    EXPECT_FALSE(closes) << program.source->text();
    EXPECT_EQ(isolation_of(found, program), Isolation::none);
  }
}

}  // namespace
}  // namespace scn
