#include <algorithm>

#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

/// What a diagnosis tells the user, from the least to the most. Of several, the last one that tells most is
/// shown.
enum class Tells : std::uint8_t {
  nothing_new,  ///< it has no calls, or a trace that shows completion settles its doubts
  all_completed,
  undecided,
  all_launched,
  fault_without_culprit,
  culprit_by_order_of_calls,
  culprit_by_arguments,
  culprit_by_unfinished_calls,
  culprit_in_init,  ///< elsewhere that rank only looks absent or idle
};

/// `completion` is the diagnosis of a trace that shows completion, or null.
Tells what_it_tells(const JobDiagnosis& result, const JobDiagnosis* completion) {
  const Coverage& coverage = result.trace->coverage;
  const bool names_culprit = !result.diagnosis.culprits.empty();
  const bool completed = !coverage.kind->shows_completion && completion != nullptr &&
                         completion->verdict == JobVerdict::no_fault;
  // Logs also hold the calls that bypass PyTorch, so the dumps may cover only a part of them.
  const bool covered = completed && completion->trace->coverage.calls >= coverage.calls;
  switch (result.verdict) {
    case JobVerdict::no_fault: return Tells::all_completed;
    case JobVerdict::insufficient_evidence:
      return !coverage.has_work || covered || (completed && result.suspects.empty()) ? Tells::nothing_new
                                                                                     : Tells::undecided;
    case JobVerdict::all_launched: return completed ? Tells::nothing_new : Tells::all_launched;
    case JobVerdict::stuck_in_init:
      return names_culprit ? Tells::culprit_in_init : Tells::fault_without_culprit;
    case JobVerdict::mismatch:
    case JobVerdict::absent_rank:
    case JobVerdict::cycle: break;
  }
  if (!names_culprit) return Tells::fault_without_culprit;
  if (coverage.kind->shows_completion) return Tells::culprit_by_unfinished_calls;
  if (result.verdict == JobVerdict::mismatch) return Tells::culprit_by_arguments;
  return covered && result.verdict == JobVerdict::cycle ? Tells::nothing_new
                                                        : Tells::culprit_by_order_of_calls;
}

/// If the calls match in a trace that shows completion, a rank that lacks a call elsewhere has most likely
/// lost it.
JobDiagnosis doubt_lacking_calls(JobDiagnosis result, const JobDiagnosis& completion) {
  const std::vector<int>& culprits = result.diagnosis.culprits;
  const bool matched =
      completion.verdict == JobVerdict::no_fault || completion.verdict == JobVerdict::all_launched;
  const bool rests_on_lacking_calls =
      result.trial.cause() == Cause::absent_rank && !culprits.empty() &&
      (result.verdict == JobVerdict::absent_rank || result.trace->ranks[culprits.front()].in_init);
  if (!matched || !rests_on_lacking_calls || !result.trace->kind().may_lose_calls) return result;
  Trace doubted = *result.trace;
  for (const int number : culprits) {
    RankFacts& rank = doubted.ranks[number];
    if (rank.signed_off) continue;
    if (rank.seen())
      rank.cut = strformat("the {}s show no call that it lacks", completion.trace->kind().file_noun);
    doubted.coverage.left_out = true;
  }
  return analyze(std::move(doubted));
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
  if (traces.size() == 1) return analyze(std::move(traces.front()));
  std::ranges::stable_sort(traces, {}, [](const Trace& trace) { return trace.kind().shows_completion; });
  const bool among_like = std::ranges::adjacent_find(traces, {}, [](const Trace& trace) {
                            return trace.coverage.kind;
                          }) != traces.end();
  std::optional<JobDiagnosis> last;
  if (traces.back().kind().shows_completion) last = analyze(std::move(traces.back()));
  const JobDiagnosis* completion = last ? &*last : nullptr;
  JobDiagnosis best;
  std::vector<std::string> answers;
  for (Trace& trace : traces) {
    JobDiagnosis result = completion == nullptr ? analyze(std::move(trace))
                          : &trace == &traces.back()
                              ? *completion
                              : doubt_lacking_calls(analyze(std::move(trace)), *completion);
    answers.push_back(
        strformat("{} say: {}.", capitalised(name_trace(*result.trace, among_like)), name_answer(result)));
    if (!best.trace || what_it_tells(result, completion) >= what_it_tells(best, completion))
      best = std::move(result);
  }
  best.notes.push_back(
      strformat("The evidence has {} parts, and each was judged by itself. The answer above is from {}.",
                traces.size(), name_trace(*best.trace, among_like)));
  best.notes.insert(best.notes.end(), answers.begin(), answers.end());
  return best;
}

}  // namespace scn::evidence
