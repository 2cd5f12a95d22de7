#include <algorithm>
#include <cctype>
#include <set>

#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

/// Two ranks' reports of one fault differ in their numbers at most.
bool are_alike(const Clue& a, const Clue& b) {
  const auto words = [](std::string text) {
    std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
    return text;
  };
  return a.kind == b.kind && (!a.kind->catch_all || words(a.text) == words(b.text));
}

/// The weightiest clue, with those that are like it.
struct Lead {
  explicit Lead(const std::vector<Clue>& clues)
      : first(*std::ranges::max_element(clues, {}, [](const Clue& clue) {
          return std::pair(clue.kind->weight, !clue.kind->catch_all);
        })) {
    std::set<int> named;
    std::set<int> other;
    for (const Clue& clue : clues) {
      if (clue.kind->weight != first.kind->weight) continue;
      const bool alike = are_alike(clue, first);
      (alike ? named : other).insert(clue.ranks.begin(), clue.ranks.end());
      decisive &= !alike || clue.decisive || clue.ranks == first.ranks;
    }
    ranks.assign(named.begin(), named.end());
    std::ranges::set_difference(other, named, std::back_inserter(rivals));
    if (first.kind->weight != Weight::own_cause) rivals.clear();
  }

  [[nodiscard]] std::string sentences() const {
    if (first.kind->cause.empty()) return first.text;
    const std::string who = !ranks.empty()          ? name_ranks(ranks)
                            : first.process.empty() ? "a rank"
                                                    : first.process;
    std::string text = capitalised(format_arguments(first.kind->cause, fmt::make_format_args(who)));
    if (!first.text.empty()) text += strformat("\nAt {}: {}", first.place, first.text);
    if (!rivals.empty())
      text += strformat("\n{} failed in another way, and the evidence does not show which came first.",
                        capitalised(name_ranks(rivals)));
    return text;
  }

  const Clue& first;
  std::vector<int> ranks;
  std::vector<int> rivals;  ///< they have other faults of their own
  bool decisive = first.decisive;
};

void suspect(JobDiagnosis& result, const Lead& lead) {
  result.suspects.clear();
  std::ranges::merge(lead.ranks, lead.rivals, std::back_inserter(result.suspects));
  result.diagnosis.fix = lead.first.kind->next_step;
  result.diagnosis.basis = lead.first.kind->source;
}

void take_as_hint(JobDiagnosis& result, const Lead& lead) {
  const bool undecided = result.verdict == JobVerdict::insufficient_evidence;
  const bool is_echo = lead.first.kind->weight == Weight::echo;
  if (!result.named().empty() || result.verdict == JobVerdict::no_fault ||
      (is_echo && (!undecided || result.trace->coverage.left_out))) {
    if (!is_echo && lead.first.kind->verdict != JobVerdict::insufficient_evidence)
      result.notes.push_back(lead.sentences());
    return;
  }
  if (undecided && lead.first.kind->verdict != JobVerdict::all_launched)
    result.verdict = lead.first.kind->verdict;
  result.diagnosis.explanation = lead.sentences() + (undecided ? "" : '\n' + result.diagnosis.explanation);
  suspect(result, lead);
}

void take_as_cause(JobDiagnosis& result, const Lead& lead) {
  Diagnosis& diagnosis = result.diagnosis;
  const bool has_culprit = !diagnosis.culprits.empty();
  // Calls that differ or deadlock make errors of all kinds, on the innocent ranks too.
  if (result.verdict == JobVerdict::mismatch || (result.verdict == JobVerdict::cycle && has_culprit))
    return result.notes.push_back(lead.sentences());
  const std::vector<int> by_calls = result.named();
  const bool agreed = !lead.ranks.empty() && std::ranges::includes(by_calls, lead.ranks);
  const bool sure = lead.first.kind->weight == Weight::own_cause && !lead.ranks.empty() &&
                    lead.rivals.empty() && (lead.decisive || (agreed && has_culprit));
  diagnosis.explanation = lead.sentences();
  if (agreed) diagnosis.explanation += strformat("\nThe other ranks' waits end at {}.", name_ranks(by_calls));
  if (!agreed && has_culprit)
    diagnosis.explanation += strformat("\nThe calls alone would point at {}.", name_ranks(by_calls));
  if (!agreed) {
    diagnosis.positions.clear();
    diagnosis.waits.clear();
    result.citations.clear();
  }
  diagnosis = {
      .positions = diagnosis.positions, .waits = diagnosis.waits, .explanation = diagnosis.explanation};
  result.verdict = lead.first.kind->verdict;
  result.caveat = result.advice = "";
  suspect(result, lead);
  if (!sure) return;
  diagnosis.culprits = std::exchange(result.suspects, {});
  std::ranges::set_difference(waiting_ranks(diagnosis), diagnosis.culprits,
                              std::back_inserter(diagnosis.victims));
}

}  // namespace

void weigh_clues(JobDiagnosis& result, const std::vector<Clue>& clues) {
  if (clues.empty()) return;
  const Lead lead(clues);
  if (lead.first.kind->weight <= Weight::hint) return take_as_hint(result, lead);
  take_as_cause(result, lead);
  const auto hint = std::ranges::find_if(clues, [](const Clue& clue) {
    return clue.kind->weight == Weight::hint && clue.kind->verdict == JobVerdict::error;
  });
  if (hint != clues.end()) result.notes.push_back(Lead({*hint}).sentences());
}

}  // namespace scn::evidence
