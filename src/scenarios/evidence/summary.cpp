#include "scenarios/evidence/summary.hpp"

#include <algorithm>

namespace scn::evidence {
namespace {

constexpr std::size_t kRowsShown = 6;

std::string headline(const Analysis& analysis) {
  const std::vector<int>& culprits = analysis.diagnosis.culprits;
  const std::string blame = culprits.empty()
                                ? "no culprit"
                                : (culprits.size() == 1 ? "culprit: " : "culprits: ") + name_ranks(culprits);
  return strformat("{}  {}\n\n", uppercase(name_of(analysis.verdict)), blame);
}

std::string more_than_shown(std::size_t total) {
  return total > kRowsShown ? strformat("    and {} more, which --json lists\n", total - kRowsShown) : "";
}

std::string citations(const Analysis& analysis) {
  if (analysis.citations.empty()) return {};
  std::string text = "\n  Evidence:\n";
  for (std::size_t i = 0; i < std::min(kRowsShown, analysis.citations.size()); ++i) {
    const Citation& citation = analysis.citations[i];
    const bool logged = analysis.coverage.kind == EvidenceKind::nccl_log;
    text += strformat("    rank {:<3} {}{}\n             at {}{}\n", citation.rank,
                      citation.last ? "last call: " : "", citation.call, citation.place,
                      logged ? ", by " + citation.process : "");
  }
  return text + more_than_shown(analysis.citations.size());
}

std::string coverage_of(const Coverage& coverage) {
  const bool logged = coverage.kind == EvidenceKind::nccl_log;
  std::vector<std::string> facts{
      strformat("{} in {}", counted(coverage.calls, "call"),
                counted(coverage.files, logged ? "NCCL log" : "flight-recorder dump")),
      coverage.seen.empty() ? "no rank identified" : name_ranks(coverage.seen) + " seen",
      coverage.missing.empty() ? "none missing" : name_ranks(coverage.missing) + " missing"};
  if (!coverage.wrapped.empty())
    facts.push_back("buffer wrapped or filtered on " + name_ranks(coverage.wrapped));
  if (coverage.not_understood > 0)
    facts.push_back(counted(coverage.not_understood, logged ? "line" : "record") + " not understood");
  if (coverage.grouping_guessed) facts.emplace_back("grouping guessed, for lack of CALL lines");
  std::string text = '\n' + wrap("Coverage: " + join(facts, "; ") + ".", 2);
  for (const std::string& note : coverage.notes) text += wrap(note, 4);
  for (std::size_t i = 0; i < std::min(kRowsShown, coverage.skipped.size()); ++i) {
    text += strformat("    Skipped {}\n", coverage.skipped[i]);
  }
  return text + more_than_shown(coverage.skipped.size());
}

}  // namespace

std::string format_analysis(const Analysis& analysis) {
  std::string text = headline(analysis) + format_diagnosis(analysis.diagnosis) + citations(analysis) +
                     coverage_of(analysis.coverage);
  if (!analysis.advice.empty()) text += '\n' + wrap("Next time: " + analysis.advice, 2);
  return printable(text);
}

}  // namespace scn::evidence
