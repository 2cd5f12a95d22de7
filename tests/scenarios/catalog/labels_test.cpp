// Holds every `expect` in the catalogue to the checker.
#include <gtest/gtest.h>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/catalog/catalog.hpp"

namespace scn {
namespace {

Deployment deployment_of(const Case& the_case, int ranks, int nccl_version,
                         Layout fallback = Layout::threads) {
  Deployment deployment;
  deployment.layout = the_case.layout.value_or(fallback);
  deployment.nccl_version = nccl_version;
  if (the_case.needs.shared_gpu) deployment.device_of.assign(static_cast<std::size_t>(ranks), 0);
  return deployment;
}

std::string explained(const Case& the_case, const Deployment& deployment, const Program& program,
                      const Prediction& prediction) {
  return strformat("{} on {} ranks, {}, NCCL {}\n{}", the_case.name(), program.ranks(),
                   name_of(deployment.layout), deployment.nccl_version,
                   format_diagnosis(prediction.diagnosis));
}

void expect_verdict(const Case& the_case, const Program& program, const Deployment& deployment,
                    Verdict label) {
  const Prediction prediction = check(program, deployment);
  EXPECT_EQ(name_of(prediction.verdict), name_of(label))
      << explained(the_case, deployment, program, prediction);
}

class Labels : public testing::TestWithParam<std::shared_ptr<const Scenario>> {};

TEST_P(Labels, AreWhatTheCheckerSaysAtEveryRankCount) {
  std::string variant_seen = "?";
  for (const Case& one : cases_of(GetParam())) {
    // The further values of a matrix change arguments, not the pattern, so one rank count is enough for them.
    const int most = variant_seen == one.variant ? one.min_ranks : one.clamp_ranks(8);
    variant_seen = one.variant;
    for (int ranks = one.min_ranks; ranks <= most; ++ranks) {
      expect_verdict(one, expand(one, ranks), deployment_of(one, ranks, 0), one.expect.on(0));
    }
  }
}

TEST_P(Labels, ChangeAtTheVersionsThatTheyName) {
  for (const Case& one : cases_of(GetParam())) {
    for (const auto& [since, verdict] : one.expect.since_nccl) {
      const Program program = expand(one, one.min_ranks);
      expect_verdict(one, program, deployment_of(one, one.min_ranks, since), verdict);
      EXPECT_NE(one.expect.on(since - 1), verdict) << one.name() << " has an exception that changes nothing";
    }
  }
}

// A run fails on these three if it ends otherwise, so they must not rest on one version or layout.
TEST_P(Labels, ThatCanFailARunHoldOnEveryVersionAndLayout) {
  if (!GetParam()->matrix.empty()) return;
  for (const Case& one : cases_of(GetParam())) {
    const Program program = expand(one, 4);
    for (const int version : {21701, 22203, 22605, 22809, 23007, 23203}) {
      const Verdict label = one.expect.on(version);
      if (label == Verdict::may_hang || label == Verdict::undefined) continue;
      if (version < std::max(one.needs.nccl, oldest_nccl(program))) continue;
      for (const Layout layout : {Layout::threads, Layout::processes}) {
        expect_verdict(one, program, deployment_of(one, program.ranks(), version, layout), label);
      }
    }
  }
}

TEST_P(Labels, ThatAreBrokenComeWithCulpritsAndAScenarioToRead) {
  for (const Case& one : cases_of(GetParam())) {
    if (one.expect.verdict == Verdict::ok) continue;
    const Program program = expand(one, 4);
    const Diagnosis diagnosis = check(program, deployment_of(one, program.ranks(), 0)).diagnosis;
    // A defect of NCCL is no rank's fault.
    const bool defect =
        diagnosis.cause == Cause::platform && diagnosis.explanation.find("defect") != std::string::npos;
    EXPECT_EQ(diagnosis.culprits.empty(), one.needs.shared_gpu || defect) << one.name();
    const auto is_cited = [&](const auto& scenario) { return scenario->name == diagnosis.see; };
    EXPECT_TRUE(std::any_of(catalog().begin(), catalog().end(), is_cited))
        << one.name() << " points to '" << diagnosis.see << "'";
  }
}

INSTANTIATE_TEST_SUITE_P(Catalogue, Labels, testing::ValuesIn(catalog()), [](const auto& test) {
  std::string name = test.param->name;
  std::replace_if(
      name.begin(), name.end(), [](char c) { return c == '/' || c == '-'; }, '_');
  return name;
});

}  // namespace
}  // namespace scn
