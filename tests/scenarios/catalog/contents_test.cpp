// What the catalogue promises its readers, apart from the verdicts.
#include <gtest/gtest.h>

#include <set>

#include "scenarios/catalog/catalog.hpp"
#include "scenarios/language/print.hpp"

namespace scn {
namespace {

/// One case for each variant, leaving out the families that are matrices of results and timings.
std::vector<Case> pattern_variants() {
  std::vector<Case> variants;
  for (const auto& scenario : catalog()) {
    if (scenario->name.starts_with("conformance/") || scenario->name.starts_with("bench/")) continue;
    for (const Case& one : cases_of(scenario)) {
      if (variants.empty() || variants.back().variant_name() != one.variant_name()) variants.push_back(one);
    }
  }
  return variants;
}

TEST(Contents, EveryVariantHasAStoryAFixAndTags) {
  for (const Case& one : pattern_variants()) {
    EXPECT_GE(one.scenario->story.size(), 100U) << one.name();
    EXPECT_TRUE(one.fix.ends_with('.')) << one.name();
    EXPECT_FALSE(one.tags.empty()) << one.name();
  }
}

TEST(Contents, EveryBrokenVariantHasAFixedTwinInTheDefaultSuite) {
  std::set<std::string> fixed;
  for (const Case& one : pattern_variants()) {
    if (one.expect.verdict == Verdict::ok && !one.has_tag(kExtendedTag)) fixed.insert(one.scenario->name);
  }
  for (const Case& one : pattern_variants()) EXPECT_TRUE(fixed.contains(one.scenario->name)) << one.name();
}

TEST(Contents, NoTwoVariantsAreTheSameExperiment) {
  std::map<std::string, std::string> seen;
  for (const Case& one : pattern_variants()) {
    // Twins of different bugs may well end in the same correct program, but not twins in one file.
    std::string key = one.expect.verdict == Verdict::ok ? one.scenario->name : "";
    key += print_scenario(expand(one, 4), {});
    for (const auto& [name, value] : one.environment) key += strformat("{}={}\n", name, value);
    const auto [earlier, is_new] = seen.emplace(key, one.name());
    EXPECT_TRUE(is_new) << one.name() << " repeats " << earlier->second;
  }
}

TEST(Contents, EveryStepOfTheLanguageIsUsed) {
  std::set<Op> used;
  for (const Case& one : pattern_variants()) {
    for (const auto& steps : expand(one, 4).steps) {
      for (const Step& step : steps) used.insert(step.op);
    }
  }
  for (const Operation& entry : operations())
    EXPECT_TRUE(used.contains(entry.op) || !is_in_language(entry.op)) << entry.name;
}

TEST(Contents, HangFamiliesAreBroadAndCiteTheirSources) {
  std::set<std::string> files;
  std::set<std::string> sources;
  for (const Case& one : pattern_variants()) {
    if (one.expect.verdict != Verdict::ok) files.insert(one.scenario->name);
    sources.insert(one.sources.begin(), one.sources.end());
  }
  EXPECT_GE(files.size(), 60U);
  EXPECT_GE(sources.size(), 30U);
  for (const std::string& url : sources) EXPECT_TRUE(url.starts_with("https://")) << url;
}

TEST(Contents, TheHealthCheckHasOnlyCorrectProgramsThatRunAnywhere) {
  int quick = 0;
  for (const Case& one : pattern_variants()) {
    if (!one.has_tag("quick")) continue;
    ++quick;
    EXPECT_EQ(one.expect.verdict, Verdict::ok) << one.name();
    EXPECT_FALSE(one.layout || one.needs.shared_gpu || one.needs.separate_gpus) << one.name();
    EXPECT_TRUE(one.environment.empty()) << one.name();
    EXPECT_EQ(std::max(one.needs.nccl, oldest_nccl(expand(one, 4))), 21700) << one.name();
  }
  EXPECT_GE(quick, 15);
}

}  // namespace
}  // namespace scn
