// Weighs what the evidence tells apart from calls, such as an error message, against what the calls tell.
#include <cctype>

#include "scenarios/blame/situation/job.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
namespace {

/// Two ranks' reports of one fault differ in their numbers at most.
bool are_alike(const Clue& a, const Clue& b) {
  const auto words = [](std::string text) {
    std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
    return text;
  };
  return a.kind == b.kind && (!a.kind->catch_all || words(a.text) == words(b.text));
}

Conclusion conclusion_from(const Lead& lead, JobVerdict verdict, std::optional<Doubt::Kind> doubt) {
  Situation situation{Situation::Kind::error, Cause::none, united(lead.ranks, lead.rivals)};
  Blame blame = assign_blame(situation, doubt ? Doubts{{kEveryRank, {*doubt}}} : Doubts());
  return {std::move(situation), std::move(blame), verdict};
}

WeighedClues weigh_hint(const Trace& trace, const Conclusion& by_calls, const Lead& lead) {
  const ClueKind& kind = *lead.first->kind;
  const bool undecided = by_calls.verdict == JobVerdict::insufficient_evidence;
  const bool is_echo = kind.weight == Weight::echo;
  if (!by_calls.blame.named().empty() || by_calls.verdict == JobVerdict::no_fault ||
      (is_echo && (!undecided || trace.coverage.left_out))) {
    const bool is_worth_a_note = !is_echo && kind.verdict != JobVerdict::insufficient_evidence;
    return {.conclusion = by_calls, .asides = std::vector(is_worth_a_note ? 1 : 0, lead)};
  }
  const JobVerdict verdict =
      undecided && kind.verdict != JobVerdict::all_launched ? kind.verdict : by_calls.verdict;
  return {WeighedClues::Role::hint, conclusion_from(lead, verdict, Doubt::Kind::only_a_hint), lead};
}

WeighedClues weigh_cause(const Conclusion& by_calls, const Lead& lead) {
  const bool has_culprit = !by_calls.blame.culprits.empty();
  // Calls that differ or deadlock make errors of all kinds, on the innocent ranks too.
  if (by_calls.verdict == JobVerdict::mismatch || (by_calls.verdict == JobVerdict::cycle && has_culprit))
    return {.conclusion = by_calls, .asides = {lead}};
  const bool calls_agree = !lead.ranks.empty() && std::ranges::includes(by_calls.blame.named(), lead.ranks);
  std::optional<Doubt::Kind> doubt;
  if (!lead.decisive && !(calls_agree && has_culprit)) doubt = Doubt::Kind::error_may_be_survived;
  if (!lead.rivals.empty()) doubt = Doubt::Kind::rival_errors;
  if (lead.first->kind->weight != Weight::own_cause) doubt = Doubt::Kind::error_between_ranks;
  Conclusion conclusion = conclusion_from(lead, lead.first->kind->verdict, doubt);
  conclusion.certain = by_calls.certain && calls_agree;
  return {WeighedClues::Role::cause, std::move(conclusion), lead, calls_agree};
}

}  // namespace

Lead::Lead(std::span<const Clue> clues)
    : first(&*std::ranges::max_element(
          clues, {}, [](const Clue& clue) { return std::pair(clue.kind->weight, !clue.kind->catch_all); })),
      decisive(first->decisive) {
  std::set<int> named;
  std::set<int> other;
  for (const Clue& clue : clues) {
    if (clue.kind->weight != first->kind->weight) continue;
    const bool alike = are_alike(clue, *first);
    (alike ? named : other).insert(clue.ranks.begin(), clue.ranks.end());
    decisive &= !alike || clue.decisive || clue.ranks == first->ranks;
  }
  ranks = listed(named);
  if (first->kind->weight == Weight::own_cause) rivals = without(listed(other), ranks);
}

WeighedClues weigh_clues(const Trace& trace, const Conclusion& by_calls, const std::vector<Clue>& clues) {
  if (clues.empty()) return {.conclusion = by_calls};
  const Lead lead(clues);
  if (lead.first->kind->weight <= Weight::hint) return weigh_hint(trace, by_calls, lead);
  WeighedClues weighed = weigh_cause(by_calls, lead);
  const auto hint = std::ranges::find_if(clues, [](const Clue& clue) {
    return clue.kind->weight == Weight::hint && clue.kind->verdict == JobVerdict::error;
  });
  if (hint != clues.end()) weighed.asides.emplace_back(std::span(hint, 1));
  return weighed;
}

}  // namespace scn
