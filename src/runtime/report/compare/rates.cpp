#include "runtime/report/compare/pairing.hpp"

#include <set>

#include "runtime/report/measures.hpp"

namespace scn {
namespace {

struct Candidate {
  const Result* result;
  std::string_view verb;
  Rate before;
  Rate after;
};

Rate hang_rate(const Result& result) { return {count_runs(result, Outcome::hang), count_runs(result)}; }

Rate fault_rate(const Result& result) {
  return {count_runs(result) - count_runs(result, Outcome::completed), count_runs(result)};
}

bool must_fault(const Result& result) {
  return result.expect == Verdict::hang || result.expect == Verdict::error;
}

std::vector<Candidate> candidates_of(const std::vector<Pair<Result>>& cases) {
  std::vector<Candidate> candidates;
  for (const auto [before, after] : cases) {
    if (must_fault(*after) || count_runs(*before) == 0 || count_runs(*after) == 0) continue;
    candidates.push_back({after, "hung", hang_rate(*before), hang_rate(*after)});
    if (fault_rate(*before) != hang_rate(*before) || fault_rate(*after) != hang_rate(*after)) {
      candidates.push_back({after, "went wrong", fault_rate(*before), fault_rate(*after)});
    }
  }
  return candidates;
}

Change change_of(const Candidate& candidate, double p_value) {
  const auto& [result, verb, before, after] = candidate;
  return {.kind = after.share() > before.share() ? ChangeKind::rate_up : ChangeKind::rate_down,
          .name = result->name,
          .detail = strformat("{} in {} of {} runs, now in {} of {} (p = {:.1g})", verb, before.hits,
                              before.runs, after.hits, after.runs, p_value),
          .rate = RateChange{before, after, p_value}};
}

}  // namespace

void compare_rates(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison) {
  const std::vector<Candidate> candidates = candidates_of(cases);
  std::vector<RateTest> tests;
  tests.reserve(candidates.size());
  for (const Candidate& candidate : candidates)
    tests.push_back(fisher_test(candidate.before, candidate.after));
  const double cutoff = significance_cutoff(tests, options.alpha);

  std::set<const Result*> too_few_runs;
  const Result* last_rise = nullptr;
  const Result* last_fall = nullptr;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const auto& [result, verb, before, after] = candidates[i];
    if (tests[i].p_value <= cutoff) {
      // More hangs are also more faults; that is one change.
      const Result*& last = after.share() > before.share() ? last_rise : last_fall;
      if (last != result) comparison.changes.push_back(change_of(candidates[i], tests[i].p_value));
      last = result;
    } else if (result->status == Status::observed &&
               fisher_test({0, before.runs}, {after.runs, after.runs}).p_value > cutoff) {
      too_few_runs.insert(result);
    }
  }
  if (!too_few_runs.empty()) {
    comparison.notes.push_back(
        strformat("{} ran too few times for any change in hang rate to show; run with --repeat 20",
                  counted(too_few_runs.size(), "observed case")));
  }
}

}  // namespace scn
