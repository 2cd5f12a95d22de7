// Evidence seldom says which run it is of. So one trace may weaken the blame that another lays, but its
// health clears the other only if both show the same number of calls on every rank.
#include <algorithm>

#include "scenarios/blame/situation/rank_sets.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

/// How much a diagnosis tells the user, from the least to the most.
enum class Strength : std::uint8_t {
  restarted,    ///< a later attempt has taken its place
  nothing_new,  ///< it has no calls and no clue, or a trace that shows completion settles its doubts
  all_completed,
  undecided,
  calls_match,
  suspects,
  all_launched,  ///< and known to be unfinished
  cause_without_culprit,
  culprit_by_order_of_calls,
  culprit_by_error,
  culprit_by_arguments,
  culprit_by_unfinished_calls,
  culprit_in_init,  ///< elsewhere that rank only looks absent or idle
};

using Diagnoses = std::vector<const JobDiagnosis*>;

bool has_same_calls(const Trace& one, const Trace& other) {
  return std::ranges::equal(one.ranks, other.ranks, {}, &RankFacts::calls_made, &RankFacts::calls_made);
}

Weight weight_of_clues(const Trace& trace) {
  Weight most = Weight::echo;
  for (const Clue& clue : trace.clues) most = std::max(most, clue.kind->weight);
  return most;
}

/// Whether the diagnosis rests on the kernel's log alone, and other evidence speaks against it.
bool is_old_event(const JobDiagnosis& result, const Diagnoses& all) {
  const Trace& trace = *result.trace;
  if (trace.coverage.has_work || trace.clues.empty() || !std::ranges::all_of(trace.clues, &Clue::may_be_old))
    return false;
  return std::ranges::any_of(all, [&](const JobDiagnosis* other) {
    const std::vector<int>& named = other->diagnosis.named();
    return other->verdict == JobVerdict::no_fault ||
           (!named.empty() && !share_rank(named, result.diagnosis.named()));
  });
}

Strength strength_of(const JobDiagnosis& result, const Diagnoses& all, const Diagnoses& with_completion) {
  const Trace& trace = *result.trace;
  if (trace.was_restarted) return Strength::restarted;
  const bool shows_completion = trace.kind().shows_completion;
  const bool completed =
      !shows_completion && std::ranges::any_of(with_completion, [&](const JobDiagnosis* other) {
        return other->verdict == JobVerdict::no_fault && has_same_calls(trace, *other->trace);
      });
  if (is_old_event(result, all)) return Strength::nothing_new;
  const bool has_culprit = !result.diagnosis.culprits.empty();
  const bool has_cause = weight_of_clues(trace) > Weight::hint;
  switch (result.verdict) {
    case JobVerdict::no_fault: return Strength::all_completed;
    case JobVerdict::all_launched:
      return completed && result.diagnosis.suspects.empty() ? Strength::nothing_new
             : shows_completion                             ? Strength::all_launched
                                                            : Strength::calls_match;
    case JobVerdict::insufficient_evidence:
      if (!result.diagnosis.suspects.empty()) return Strength::suspects;
      return completed || (!trace.coverage.has_work && !shows_completion) ? Strength::nothing_new
                                                                          : Strength::undecided;
    case JobVerdict::error:
      if (has_culprit) return Strength::culprit_by_error;
      return has_cause                           ? Strength::cause_without_culprit
             : result.diagnosis.suspects.empty() ? Strength::undecided
                                                 : Strength::suspects;
    case JobVerdict::stuck_in_init:
      return has_culprit ? Strength::culprit_in_init : Strength::cause_without_culprit;
    case JobVerdict::mismatch:
    case JobVerdict::absent_rank:
    case JobVerdict::cycle: break;
  }
  if (!has_culprit)
    return has_cause || result.verdict == JobVerdict::mismatch ? Strength::cause_without_culprit
                                                               : Strength::suspects;
  if (shows_completion) return Strength::culprit_by_unfinished_calls;
  if (result.verdict == JobVerdict::mismatch) return Strength::culprit_by_arguments;
  return completed && result.verdict == JobVerdict::cycle ? Strength::nothing_new
                                                          : Strength::culprit_by_order_of_calls;
}

/// If the calls match in a trace that shows completion, a rank that lacks a call elsewhere may have lost it,
/// or may only have queued less.
JobDiagnosis doubt_lacking_calls(JobDiagnosis result, const Diagnoses& with_completion) {
  const std::vector<int>& culprits = result.diagnosis.culprits;
  const auto matched = std::ranges::find_if(with_completion, [&](const JobDiagnosis* other) {
    return (other->verdict == JobVerdict::no_fault || other->verdict == JobVerdict::all_launched) &&
           other->trace->ranks.size() == result.trace->ranks.size();
  });
  const bool rests_on_lacking_calls =
      result.calls.situation.cause == Cause::absent_rank && !culprits.empty() &&
      (result.verdict == JobVerdict::absent_rank ||
       (result.verdict == JobVerdict::stuck_in_init && result.trace->ranks[culprits.front()].in_init));
  if (matched == with_completion.end() || !rests_on_lacking_calls || !result.trace->kind().may_lose_calls)
    return result;
  Trace doubted = *result.trace;
  for (const int number : culprits) {
    RankFacts& rank = doubted.ranks[number];
    if (rank.closed_its_comms) continue;
    if (rank.seen()) rank.gap = {Doubt::Kind::contradicted, std::string((*matched)->trace->kind().file_noun)};
    doubted.coverage.left_out = true;
  }
  return analyze(std::move(doubted));
}

/// If one trace shows an error on the ranks that another blames for a hang, the error is the cause.
std::optional<JobDiagnosis> with_its_cause(const std::vector<JobDiagnosis>& results) {
  for (const JobDiagnosis& error : results) {
    if (error.verdict != JobVerdict::error || error.diagnosis.named().empty() ||
        weight_of_clues(*error.trace) != Weight::own_cause)
      continue;
    for (std::size_t index = results.size(); index-- > 0;) {
      const JobDiagnosis* const calls = &results[index];
      const bool waits_end =
          calls->verdict == JobVerdict::absent_rank || calls->verdict == JobVerdict::insufficient_evidence;
      if (!waits_end || calls->trace->was_restarted || calls->diagnosis.positions.empty() ||
          !std::ranges::includes(calls->diagnosis.named(), error.diagnosis.named()))
        continue;
      JobDiagnosis both = diagnose_with_clues(calls->trace, calls->calls, error.trace->clues);
      if (both.diagnosis.culprits.size() >= error.diagnosis.culprits.size()) return both;
    }
  }
  return std::nullopt;
}

/// "the NCCL logs". With `among_like`, a process is named too: "the NCCL logs that include node1:4711 [0]".
std::string name_trace(const Trace& trace, bool among_like) {
  const auto first = std::ranges::find_if(trace.ranks, &RankFacts::seen);
  return strformat("the {}s{}", trace.kind().file_noun,
                   !among_like || first == trace.ranks.end() ? "" : " that include " + first->label);
}

/// "absent-rank, rank 3"
std::string name_answer(const JobDiagnosis& result) {
  const std::vector<int>& culprits = result.diagnosis.culprits;
  const std::string suspects =
      result.diagnosis.suspects.empty() ? "" : ", suspecting " + name_ranks(result.diagnosis.suspects);
  return strformat("{}{}{}", name_of(result.verdict),
                   culprits.empty() ? suspects : ", " + name_ranks(culprits),
                   result.trace->was_run_again   ? ". The job was then run again"
                   : result.trace->was_restarted ? ". That attempt was restarted"
                                                 : "");
}

/// Empty unless the answer is from the recordings of one of several runs.
std::string name_run(const Trace& chosen, const Diagnoses& all) {
  const auto runs = std::ranges::count_if(all, [](const auto* one) { return one->trace->live.has_value(); });
  if (!chosen.live || runs < 2) return {};
  const Duration started = chosen.live->started;
  const bool is_latest = std::ranges::none_of(
      all, [&](const auto* one) { return one->trace->live && one->trace->live->started > started; });
  return strformat(
      "The recordings are of {} runs. This answer is about {}, which began at {}. To read another, "
      "give --run one of the processes that the coverage names.",
      runs, is_latest ? "the latest" : "an earlier one", format_utc(started));
}

}  // namespace

JobDiagnosis analyze(std::vector<Trace> traces, Checks checks) {
  constexpr std::size_t kMostListed = 12;
  if (traces.size() == 1) return analyze(std::move(traces.front()), checks);
  const bool among_like = std::ranges::adjacent_find(traces, {}, [](const Trace& trace) {
                            return trace.coverage.kind;
                          }) != traces.end();
  std::vector<JobDiagnosis> results;
  results.reserve(traces.size());
  Diagnoses all;
  Diagnoses with_completion;
  std::optional<CheckedRun> checked;
  for (Trace& trace : traces) {
    const JobDiagnosis& result = results.emplace_back(analyze(std::move(trace), checks));
    all.push_back(&result);
    if (result.checked && !result.trace->was_run_again)
      checked ? checked->add(*result.checked) : void(checked = result.checked);
    if (result.trace->kind().shows_completion && !result.trace->was_restarted)
      with_completion.push_back(&result);
  }
  std::vector<std::pair<Strength, std::size_t>> ranking;
  for (JobDiagnosis& result : results) {
    if (!result.trace->kind().shows_completion)
      result = doubt_lacking_calls(std::move(result), with_completion);
    ranking.emplace_back(strength_of(result, all, with_completion), ranking.size());
  }
  std::ranges::sort(ranking, std::greater());
  std::vector<std::string> answers;
  for (const auto& [strength, index] : std::span(ranking).first(std::min(ranking.size(), kMostListed)))
    answers.push_back(strformat("{} say: {}.", capitalised(name_trace(*results[index].trace, among_like)),
                                name_answer(results[index])));
  std::optional<JobDiagnosis> explained = with_its_cause(results);
  JobDiagnosis& chosen = explained ? *explained : results[ranking.front().second];
  chosen.which_run = name_run(*chosen.trace, all);
  JobDiagnosis best = std::move(chosen);
  borrow_lines(best, results);
  // Only logs have warnings. Those of another run than the answer's would mislead.
  const auto has_warnings = [](const JobDiagnosis& other) { return !other.warnings.empty(); };
  const auto warned = std::find_if(results.rbegin(), results.rend(), has_warnings);
  if (warned != results.rend() && warned->trace->coverage.kind != best.trace->coverage.kind)
    best.warnings = warned->warnings;
  if (checked) best.take_findings(std::move(*checked));
  best.notes.push_back(strformat("The evidence has {} parts. The answer above is from {}.", results.size(),
                                 name_trace(*best.trace, among_like)));
  best.notes.insert(best.notes.end(), answers.begin(), answers.end());
  return best;
}

}  // namespace scn::evidence
