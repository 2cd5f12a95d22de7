// Evidence seldom says which run it is of. So one trace may weaken the blame that another lays, but its
// health clears the other only if both show the same number of calls on every rank.
#include <algorithm>

#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

/// What a diagnosis tells the user, from the least to the most. Of several, the last one that tells most is
/// shown.
enum class Tells : std::uint8_t {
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

/// The diagnoses of the traces that show completion.
using Witnesses = std::vector<const JobDiagnosis*>;

bool has_same_calls(const Trace& one, const Trace& other) {
  return std::ranges::equal(one.ranks, other.ranks, {}, &RankFacts::calls_made, &RankFacts::calls_made);
}

Weight weight_of_clues(const Trace& trace) {
  Weight most = Weight::echo;
  for (const Clue& clue : trace.clues) most = std::max(most, clue.kind->weight);
  return most;
}

Tells what_it_tells(const JobDiagnosis& result, const Witnesses& witnesses) {
  const Trace& trace = *result.trace;
  const bool shows_completion = trace.kind().shows_completion;
  const bool completed =
      !shows_completion && std::ranges::any_of(witnesses, [&](const JobDiagnosis* witness) {
        return witness->verdict == JobVerdict::no_fault && has_same_calls(trace, *witness->trace);
      });
  const bool has_culprit = !result.diagnosis.culprits.empty();
  const bool has_cause = weight_of_clues(trace) > Weight::hint;
  switch (result.verdict) {
    case JobVerdict::no_fault: return Tells::all_completed;
    case JobVerdict::all_launched:
      return completed && result.suspects.empty() ? Tells::nothing_new
             : shows_completion                   ? Tells::all_launched
                                                  : Tells::calls_match;
    case JobVerdict::insufficient_evidence:
      if (!result.suspects.empty()) return Tells::suspects;
      return completed || (!trace.coverage.has_work && !shows_completion) ? Tells::nothing_new
                                                                          : Tells::undecided;
    case JobVerdict::error:
      if (has_culprit) return Tells::culprit_by_error;
      return has_cause                 ? Tells::cause_without_culprit
             : result.suspects.empty() ? Tells::undecided
                                       : Tells::suspects;
    case JobVerdict::stuck_in_init:
      return has_culprit ? Tells::culprit_in_init : Tells::cause_without_culprit;
    case JobVerdict::mismatch:
    case JobVerdict::absent_rank:
    case JobVerdict::cycle: break;
  }
  if (!has_culprit)
    return has_cause || result.verdict == JobVerdict::mismatch ? Tells::cause_without_culprit
                                                               : Tells::suspects;
  if (shows_completion) return Tells::culprit_by_unfinished_calls;
  if (result.verdict == JobVerdict::mismatch) return Tells::culprit_by_arguments;
  return completed && result.verdict == JobVerdict::cycle ? Tells::nothing_new
                                                          : Tells::culprit_by_order_of_calls;
}

/// If the calls match in a trace that shows completion, a rank that lacks a call elsewhere may have lost it,
/// or may only have queued less.
JobDiagnosis doubt_lacking_calls(JobDiagnosis result, const Witnesses& witnesses) {
  const std::vector<int>& culprits = result.diagnosis.culprits;
  const auto matched = std::ranges::find_if(witnesses, [&](const JobDiagnosis* witness) {
    return (witness->verdict == JobVerdict::no_fault || witness->verdict == JobVerdict::all_launched) &&
           witness->trace->ranks.size() == result.trace->ranks.size();
  });
  const bool rests_on_lacking_calls =
      result.trial.cause() == Cause::absent_rank && !culprits.empty() &&
      (result.verdict == JobVerdict::absent_rank ||
       (result.verdict == JobVerdict::stuck_in_init && result.trace->ranks[culprits.front()].in_init));
  if (matched == witnesses.end() || !rests_on_lacking_calls || !result.trace->kind().may_lose_calls)
    return result;
  Trace doubted = *result.trace;
  for (const int number : culprits) {
    RankFacts& rank = doubted.ranks[number];
    if (rank.signed_off) continue;
    if (rank.seen())
      rank.cut = strformat("the {}s show no call that it lacks, though they may be of another run",
                           (*matched)->trace->kind().file_noun);
    doubted.coverage.left_out = true;
  }
  return analyze(std::move(doubted));
}

/// If one trace shows an error on the ranks that another blames for a hang, the error is the cause.
std::optional<JobDiagnosis> with_its_cause(const std::vector<JobDiagnosis>& results) {
  for (const JobDiagnosis& error : results) {
    if (error.verdict != JobVerdict::error || error.named().empty() ||
        weight_of_clues(*error.trace) != Weight::own_cause)
      continue;
    for (std::size_t index = results.size(); index-- > 0;) {
      const JobDiagnosis* const calls = &results[index];
      const bool waits_end =
          calls->verdict == JobVerdict::absent_rank || calls->verdict == JobVerdict::insufficient_evidence;
      if (!waits_end || calls->diagnosis.positions.empty() ||
          !std::ranges::includes(calls->named(), error.named()))
        continue;
      JobDiagnosis both = *calls;
      weigh_clues(both, error.trace->clues);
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
  const std::string suspects = result.suspects.empty() ? "" : ", suspecting " + name_ranks(result.suspects);
  return strformat("{}{}", name_of(result.verdict),
                   culprits.empty() ? suspects : ", " + name_ranks(culprits));
}

}  // namespace

JobDiagnosis analyze(std::vector<Trace> traces) {
  constexpr std::size_t kMostListed = 12;
  if (traces.size() == 1) return analyze(std::move(traces.front()));
  const bool among_like = std::ranges::adjacent_find(traces, {}, [](const Trace& trace) {
                            return trace.coverage.kind;
                          }) != traces.end();
  std::vector<JobDiagnosis> results;
  results.reserve(traces.size());
  Witnesses witnesses;
  for (Trace& trace : traces) {
    const JobDiagnosis& result = results.emplace_back(analyze(std::move(trace)));
    if (result.trace->kind().shows_completion) witnesses.push_back(&result);
  }
  std::vector<std::pair<Tells, std::size_t>> ranking;
  for (JobDiagnosis& result : results) {
    if (!result.trace->kind().shows_completion) result = doubt_lacking_calls(std::move(result), witnesses);
    ranking.emplace_back(what_it_tells(result, witnesses), ranking.size());
  }
  std::ranges::sort(ranking, std::greater());
  std::vector<std::string> answers;
  for (const auto& [tells, index] : std::span(ranking).first(std::min(ranking.size(), kMostListed)))
    answers.push_back(strformat("{} say: {}.", capitalised(name_trace(*results[index].trace, among_like)),
                                name_answer(results[index])));
  std::optional<JobDiagnosis> explained = with_its_cause(results);
  JobDiagnosis best = std::move(explained ? *explained : results[ranking.front().second]);
  best.notes.push_back(strformat("The evidence has {} parts. The answer above is from {}.", results.size(),
                                 name_trace(*best.trace, among_like)));
  best.notes.insert(best.notes.end(), answers.begin(), answers.end());
  return best;
}

}  // namespace scn::evidence
