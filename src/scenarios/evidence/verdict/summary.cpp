#include "scenarios/evidence/verdict/verdict.hpp"

#include <algorithm>

#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn::evidence {
namespace {

constexpr std::size_t kRowsShown = 6;

std::string more_than_shown(std::size_t total) {
  return total > kRowsShown ? strformat("    and {} more, which --json lists\n", total - kRowsShown) : "";
}

std::string citations(const JobDiagnosis& result) {
  if (result.citations.empty()) return {};
  std::string text = "\n  Evidence:\n";
  for (std::size_t i = 0; i < std::min(kRowsShown, result.citations.size()); ++i) {
    const Citation& citation = result.citations[i];
    const bool place_names_process = citation.place.find(citation.process) != std::string::npos;
    text +=
        wrap(strformat("rank {:<3} {}{}", citation.rank, citation.last ? "last call: " : "", citation.call),
             4, output_width(), 9);
    text += wrap("at " + citation.place + (place_names_process ? "" : ", by " + citation.process), 13);
  }
  return text + more_than_shown(result.citations.size());
}

std::string name_warners(const Warning& warning) {
  std::vector<std::string> names;
  if (!warning.ranks.empty()) names.push_back(name_ranks(warning.ranks));
  if (!warning.processes.empty()) names.push_back(warning.processes[0]);
  if (warning.processes.size() > 1) names.back() += strformat(" and {} more", warning.processes.size() - 1);
  return names.empty() ? "a process" : join(names, ", ");
}

std::string warnings_of(const JobDiagnosis& result) {
  if (result.warnings.empty()) return {};
  std::string text = "\n  NCCL's warnings, from the first:\n";
  for (const Warning& warning :
       std::span(result.warnings).first(std::min(kRowsShown, result.warnings.size())))
    text += wrap(strformat("{}: {} (at {})", name_warners(warning), warning.text, warning.place), 4,
                 output_width(), 2);
  return text + more_than_shown(result.warnings.size());
}

std::string coverage_of(const JobDiagnosis& result) {
  const Coverage& coverage = result.trace->coverage;
  const std::vector<int> seen = result.trace->ranks_where(&RankFacts::seen);
  const std::vector<int> missing = result.trace->missing_ranks();
  std::vector<std::string> facts{strformat("{} in {}", counted(coverage.calls, "call"),
                                           counted(coverage.files, coverage.kind->file_noun)),
                                 seen.empty() ? "no rank identified" : name_ranks(seen) + " seen"};
  if (!missing.empty()) {
    facts.push_back(name_ranks(missing) + " missing");
  } else if (!seen.empty() && coverage.calls > 0) {  // stacks and errors alone do not give the job's size
    facts.emplace_back("none missing");
  }
  if (!coverage.wrapped.empty())
    facts.push_back("buffer wrapped or filtered on " + name_ranks(coverage.wrapped));
  if (coverage.not_understood > 0)
    facts.push_back(counted(coverage.not_understood, coverage.kind->record_noun) + " not understood");
  if (coverage.grouping_guessed) facts.emplace_back("grouping guessed, for lack of CALL lines");
  std::string text = '\n' + wrap("Coverage: " + join(facts, "; ") + ".", 2);
  for (const std::string& note : result.notes) text += wrap(note, 4);
  for (std::size_t i = 0; i < std::min(kRowsShown, coverage.skipped.size()); ++i) {
    text += wrap("Skipped " + coverage.skipped[i], 4);
  }
  return text + more_than_shown(coverage.skipped.size());
}

}  // namespace

std::string format_blame(const std::vector<int>& culprits, const std::vector<int>& suspects) {
  const auto named = [](std::string_view role, const std::vector<int>& ranks) {
    return strformat("{}{}: {}", role, ranks.size() == 1 ? "" : "s", name_ranks(ranks));
  };
  return !culprits.empty()  ? named("culprit", culprits)
         : suspects.empty() ? "no culprit"
                            : "no culprit; " + named("suspect", suspects);
}

std::string format_headline(const JobDiagnosis& result) {
  return strformat("{}  {}", uppercase(name_of(result.verdict)),
                   format_blame(result.diagnosis.culprits, result.diagnosis.suspects));
}

std::string format_details(const JobDiagnosis& result) {
  const UserCode& code = result.code;
  const std::string stacks = format_stacks(code, result.diagnosis.named());
  // Python's lines say more than NCCL's calls and streams, if they are there for every rank that takes part.
  const auto is_in_paths = [&](const Position& position) {
    return has_rank(code.paths.named, position.rank) || has_rank(code.paths.peers, position.rank);
  };
  const bool has_own_stacks = !stacks.empty() && code.stacks_from == result.trace;
  const bool says_all = !code.paths.rows.empty() && code.paths_from->history.has_python_lines() &&
                        (has_own_stacks || std::ranges::all_of(result.diagnosis.positions, is_in_paths));
  std::string text = format_diagnosis(result.diagnosis, output_width(), format_paths(code), says_all);
  if (!result.caveat.empty()) text += wrap("Caution: " + result.caveat, 2);
  text += stacks + (says_all && has_own_stacks ? "" : citations(result)) + warnings_of(result) +
          coverage_of(result);
  // The command is not wrapped, so that it can be copied.
  if (const std::optional<NextRun>& next = result.next_run)
    text += strformat("\n{}    {}\n", wrap(strformat("Next: {}", next->advice), 2), next->command);
  return printable(text);
}

std::string format_analysis(const JobDiagnosis& result) {
  std::string text = format_headline(result) + "\n\n";
  if (!result.which_run.empty()) text += wrap(result.which_run, 2) + '\n';
  if (result.verdict == JobVerdict::no_fault && result.checked && !result.checked->findings.empty())
    text += wrap(strformat("The job did not hang, but its calls have {}, below.",
                           counted(result.checked->findings.size(), "finding")),
                 2);
  text += result.rests_on_findings
              ? wrap("The job went on, but with wrong data.", 2) + printable(coverage_of(result))
              : format_details(result);
  if (!result.checked) return text;
  const std::vector<RunFinding>& findings = result.checked->findings;
  for (const RunFinding& finding : std::span(findings).first(std::min(findings.size(), kRowsShown))) {
    const bool is_told = !result.rests_on_findings &&
                         split(finding.explanation, '\n')[0] == split(result.diagnosis.explanation, '\n')[0];
    text += '\n' + format_headline(finding) + "\n\n";
    text += is_told ? wrap("That same mistake also gave wrong results.", 2)
                    : format_finding(finding, *result.trace);
  }
  text += more_than_shown(findings.size());
  return result.checked->checks == Checks::all ? text + '\n' + capitalised(format_coverage(*result.checked))
                                               : text;
}

}  // namespace scn::evidence
