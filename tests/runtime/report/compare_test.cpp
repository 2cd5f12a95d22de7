#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "runtime/report/compare/formats.hpp"

namespace scn {
namespace {

using Lines = std::vector<std::string>;

Result with_status(const std::string& name, Status status) {
  if (status == Status::skip) return {.name = name};
  return {
      .name = name, .status = status, .outcome = status == Status::fail ? Outcome::hang : Outcome::completed};
}

Result observed(const std::string& name, int hits, int runs, Outcome outcome = Outcome::hang) {
  return {.name = name,
          .status = Status::observed,
          .outcome = hits > 0 ? outcome : Outcome::completed,
          .expect = Verdict::may_hang,
          .runs = {{outcome, hits}, {Outcome::completed, runs - hits}}};
}

Result timed(const std::string& name, std::vector<double> seconds) {
  Result result = with_status(name, Status::pass);
  result.timings = {{.name = "t", .bytes = 8, .host_seconds = std::move(seconds)}};
  return result;
}

Report report_of(std::vector<Result> results) {
  results.push_back(with_status("steady", Status::pass));
  return {.stack = {.host = "a", .gpus = {{.bus_id = "0"}, {.bus_id = "1"}}}, .results = std::move(results)};
}

/// "kind name", with a '!' in front of a regression.
Lines changes(const Report& before, const Report& after, const CompareOptions& options = {}) {
  Lines lines;
  for (const Change& change : compare_reports(before, after, options).changes) {
    lines.push_back(
        strformat("{}{} {}", is_regression(change.kind) ? "!" : "", name_of(change.kind), change.name));
  }
  return lines;
}

Lines change_of(const Result& before, const Result& after, const CompareOptions& options = {}) {
  return changes(report_of({before}), report_of({after}), options);
}

TEST(Compare, ClassifiesEveryPairOfStatuses) {
  const std::vector<std::optional<Status>> states{
      Status::pass, Status::fail, Status::observed, Status::skip, {}};
  const std::vector<Lines> expected{{"", "!new-failure", "other", "!new-skip", "!missing"},
                                    {"fixed", "", "fixed", "!new-skip", "!missing"},
                                    {"other", "!new-failure", "", "!new-skip", "!missing"},
                                    {"now-runs", "!new-failure", "now-runs", "", ""},
                                    {"added", "!new-failure", "added", "added", ""}};
  const auto report = [](std::optional<Status> state) {
    return state ? report_of({with_status("x", *state)}) : report_of({});
  };
  for (std::size_t i = 0; i < states.size(); ++i) {
    for (std::size_t j = 0; j < states.size(); ++j) {
      const std::string& kind = expected[i][j];
      EXPECT_EQ(changes(report(states[i]), report(states[j])), kind.empty() ? Lines() : Lines{kind + " x"})
          << i << " to " << j;
    }
  }
}

TEST(Compare, AHangThatTheNewVersionIsKnownForIsStillARegression) {
  EXPECT_EQ(change_of(with_status("x", Status::pass), observed("x", 1, 1)), Lines{"!new-fault x"});
}

TEST(Compare, ARiskThatBecomesACertainHangIsARegression) {
  const Result certain{
      .name = "x", .status = Status::pass, .outcome = Outcome::hang, .expect = Verdict::hang};
  EXPECT_EQ(change_of(observed("x", 0, 20), certain), Lines{"!new-fault x"});
  EXPECT_EQ(change_of(observed("x", 0, 1), observed("x", 1, 1)), Lines());
}

TEST(Compare, AnAlarmAfterTheLastCaseIsARegression) {
  Report alarmed = report_of({});
  alarmed.stopped_because = "the node needs attention";
  EXPECT_EQ(changes(report_of({}), alarmed), Lines{"!new-failure platform/alarm"});
  EXPECT_EQ(changes(alarmed, report_of({})), Lines());
}

TEST(Compare, ANewHangFromSharingAGpuIsARegression) {
  Result shared = observed("x", 1, 1);
  shared.expect = Verdict::ok;
  EXPECT_EQ(change_of(with_status("x", Status::pass), shared), Lines{"!new-fault x"});
}

TEST(Compare, ACaseListedTwiceHidesNothing) {
  const Result pass = with_status("x", Status::pass);
  EXPECT_EQ(changes(report_of({pass, pass}), report_of({pass, with_status("x", Status::fail)})),
            Lines{"!new-failure x"});
  EXPECT_EQ(changes(report_of({pass, pass}), report_of({pass})), Lines{"!missing x"});
  EXPECT_EQ(changes(report_of({pass, pass}), report_of({pass}), {.ignore_missing = true}), Lines());
}

TEST(Compare, CountsEachGpuOnceOverProcesses) {
  Report two = report_of({});
  Report seen_twice = two;
  seen_twice.other_stacks = {two.stack};
  EXPECT_EQ(changes(seen_twice, two), Lines());
  Report four = seen_twice;
  four.other_stacks[0].host = "b";
  Report three = four;
  three.other_stacks[0].gpus.pop_back();
  EXPECT_EQ(changes(four, three), Lines{"!lost-gpu a"});
  EXPECT_EQ(changes(three, four), Lines());
}

TEST(Compare, RefusesWhatItCannotAnswer) {
  const Report whole = report_of({});
  Report partial = whole;
  partial.partial = true;
  Report sim = whole;
  sim.stack.backend = BackendKind::sim;
  EXPECT_THROW(changes(whole, partial), InputError);
  EXPECT_THROW(changes(partial, whole), InputError);
  EXPECT_THROW(changes(sim, whole), InputError);
  EXPECT_THROW(changes(whole, sim), InputError);
  EXPECT_THROW(changes(Report(), Report()), InputError);
}

TEST(Compare, TextFromAReportCannotForgeALine) {
  const Report after = report_of({with_status("x\x1b[2J\nNo regression", Status::fail)});
  EXPECT_NE(format_text(compare_reports(report_of({}), after, {}), false).find("x?[2J No regression"),
            std::string::npos);
}

TEST(Fisher, MatchesTailsCountedByHand) {
  EXPECT_NEAR(fisher_test({0, 5}, {5, 5}).p_value, 2.0 / 252, 1e-12);
  EXPECT_NEAR(fisher_test({3, 4}, {1, 4}).p_value, 2 * 17.0 / 70, 1e-12);
  EXPECT_NEAR(fisher_test({3, 4}, {1, 4}).smallest_p_value, 2.0 / 70, 1e-12);
  EXPECT_NEAR(fisher_test({0, 8}, {2, 2}).p_value, 2.0 / 45, 1e-12);
  EXPECT_EQ(fisher_test({0, 9}, {0, 3}).p_value, 1);
  EXPECT_EQ(fisher_test({9, 9}, {3, 3}).p_value, 1);
}

TEST(Fisher, CopesWithBillionsOfRuns) {
  constexpr std::int64_t kRuns = 2'000'000'000;
  EXPECT_NEAR(fisher_test({kRuns / 2, kRuns}, {kRuns / 2, kRuns}).p_value, 1, 1e-3);
  EXPECT_NEAR(fisher_test({0, kRuns}, {10, kRuns}).p_value, 2.0 / 1024, 1e-9);
  EXPECT_NEAR(fisher_test({kRuns, kRuns}, {kRuns - 10, kRuns}).p_value, 2.0 / 1024, 1e-9);
}

TEST(CompareRates, OnlyAMoveBeyondChanceCounts) {
  EXPECT_EQ(change_of(observed("x", 0, 1), observed("x", 1, 1)), Lines());
  EXPECT_EQ(change_of(observed("x", 4, 20), observed("x", 9, 20)), Lines());
  EXPECT_EQ(change_of(observed("x", 0, 5), observed("x", 5, 5)), Lines{"!rate-up x"});
  EXPECT_EQ(change_of(observed("x", 15, 20), observed("x", 1, 20)), Lines{"rate-down x"});
  EXPECT_EQ(change_of(observed("x", 0, 20), observed("x", 20, 20, Outcome::wrong_data)), Lines{"!rate-up x"});
}

TEST(CompareRates, SaysWhenThereAreTooFewRunsToTell) {
  const auto notes = [](int runs) {
    return compare_reports(report_of({observed("x", 0, runs)}), report_of({observed("x", 1, runs)}), {})
        .notes;
  };
  EXPECT_EQ(notes(1).size(), 1U);
  EXPECT_EQ(notes(20), Lines());
}

TEST(CompareRates, ManyFlakyCasesRarelyRaiseAnAlarmAndDoNotHideARealOne) {
  std::mt19937 random(1);
  const auto suite = [&](int planted_hangs) {
    std::vector<Result> results{observed("planted", planted_hangs, 20)};
    for (int i = 0; i < 40; ++i) {
      results.push_back(observed(std::to_string(i), std::binomial_distribution(20, i / 40.0)(random), 20));
    }
    return report_of(results);
  };
  int alarms = 0;
  for (int round = 0; round < 300; ++round) alarms += changes(suite(0), suite(0)).empty() ? 0 : 1;
  EXPECT_LE(alarms, 6);
  EXPECT_EQ(changes(suite(0), suite(14)), Lines{"!rate-up planted"});
}

TEST(CompareSpeed, ASlowdownMustPassBothTheNoiseAndTheThreshold) {
  const Result steady = timed("x", {1.00, 1.01, 0.99, 1.00, 1.00});
  const Result slower = timed("x", {1.20, 1.21, 1.19, 1.20, 1.20});
  EXPECT_EQ(change_of(steady, slower), Lines{"!slowdown x"});
  EXPECT_EQ(change_of(slower, steady), Lines{"speedup x"});
  EXPECT_EQ(change_of(steady, slower, {.threshold = 0.25}), Lines());
  EXPECT_EQ(change_of(steady, timed("x", {1.1, 1.5, 2.0, 1.3, 1.8})), Lines()) << "noisy";
  EXPECT_EQ(change_of(steady, timed("x", {3.0, 3.0, 1.0, 3.0, 3.0})), Lines()) << "disturbed for a while";
  EXPECT_EQ(change_of(timed("x", {0.001, 0.002, 0.02, 0.2, 0.4}), steady), Lines{"!slowdown x"})
      << "far apart";
  EXPECT_EQ(change_of(timed("x", {1}), timed("x", {9})), Lines()) << "noise unknown";
}

TEST(CompareSpeed, OnSimAWaitForACoreIsNoChange) {
  const auto on_sim = [](std::vector<Result> results) {
    Report report = report_of(std::move(results));
    report.stack.backend = BackendKind::sim;
    return report;
  };
  const Result idle = timed("x", {35e-6, 34e-6, 67e-6, 42e-6, 34e-6, 12e-6});
  const Result busy = timed("x", {62e-6, 46e-6, 1156e-6, 1026e-6, 1109e-6, 297e-6});
  EXPECT_EQ(changes(on_sim({idle}), on_sim({busy})), Lines());
  EXPECT_EQ(changes(on_sim({busy}), on_sim({idle})), Lines());
  EXPECT_EQ(change_of(idle, busy), Lines{"!slowdown x"}) << "on a GPU";
  EXPECT_EQ(changes(on_sim({idle}), on_sim({timed("x", {0.03, 0.03, 0.03})})), Lines{"!slowdown x"});

  const auto one_sample_each = [&](double seconds) {
    return on_sim({timed("x", {seconds}), timed("y", {seconds}), timed("z", {seconds})});
  };
  EXPECT_EQ(changes(one_sample_each(35e-6), one_sample_each(1e-3)), Lines());
  EXPECT_EQ(changes(one_sample_each(35e-6), one_sample_each(0.03)).size(), 3U);
}

TEST(CompareSpeed, ALostOrChangedTimerIsMissing) {
  const Result before = timed("x", {1, 1, 1});
  Result other_size = before;
  other_size.timings[0].bytes = 4;
  EXPECT_EQ(change_of(before, with_status("x", Status::pass)), Lines{"!missing x"});
  EXPECT_EQ(change_of(before, other_size), Lines{"!missing x"});
}

TEST(CompareSpeed, OtherRanksGiveWarningsAndNoVerdictOnSpeed) {
  Report wider = report_of({timed("x", {9, 9, 9})});
  wider.ranks = wider.results[0].ranks = 8;
  const Comparison comparison = compare_reports(report_of({timed("x", {1, 1, 1})}), wider, {});
  EXPECT_EQ(comparison.regressions(), 0U);
  EXPECT_EQ(comparison.warnings.size(), 2U);
}

TEST(CompareSpeed, ASharedGpusNoiseGivesNothingAndAPlantedSlowdownIsCaught) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  // Runs differ by 5%, timers by 5% more and samples by 5% more again; one sample in ten is interrupted.
  const auto suite = [&](double planted) {
    const double run = normal(random);
    std::vector<Result> results;
    for (int i = 0; i < 30; ++i) {
      const double timer = normal(random);
      std::vector<double> samples(7);
      for (double& sample : samples) {
        sample = std::exp(0.05 * (run + timer + normal(random))) * (random() % 10 == 0 ? 5 : 1);
        if (i == 0) sample *= planted;
      }
      results.push_back(timed(std::to_string(i), samples));
    }
    Report report = report_of(results);
    report.shares_gpus = true;
    return report;
  };
  int alarms = 0;
  int caught = 0;
  for (int round = 0; round < 200; ++round) {
    alarms += changes(suite(1), suite(1)).empty() ? 0 : 1;
    caught += changes(suite(1), suite(2.5)) == Lines{"!slowdown 0"} ? 1 : 0;
  }
  EXPECT_LE(alarms, 4);
  EXPECT_GE(caught, 190);
}

}  // namespace
}  // namespace scn
