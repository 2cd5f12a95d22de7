// Prints what the checks of a run's finished calls have found, for a terminal.
#include "scenarios/evidence/verdict/emit_checked.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

std::string format_callers(const RunFinding& finding, SourceText& source) {
  constexpr std::size_t kMostCallers = 4;
  std::string text;
  for (const RunFinding::Caller& caller :
       std::span(finding.callers).first(std::min(finding.callers.size(), kMostCallers))) {
    text += strformat("    {}: {}\n", name_ranks(caller.ranks), caller.call) +
            format_frames(caller.site.stack, finding.telling_frame(caller), source);
  }
  if (finding.callers.size() > kMostCallers)
    text += strformat("    and {} more, which --json lists\n", finding.callers.size() - kMostCallers);
  return text.empty() ? "" : "\n  Stacks, innermost call first:\n" + text;
}

std::string format_scenario(const RunFinding& finding) {
  constexpr std::ptrdiff_t kMostLines = 32;
  const std::string scenario = finding.kind == RunFinding::Kind::could_hang ? scenario_of(finding) : "";
  if (scenario.empty()) return {};
  if (std::ranges::count(scenario, '\n') > kMostLines)
    return "\n  --emit writes a scenario that shows it, for `run`.\n";
  std::string text = "\n  A scenario that shows it, for `run`:\n";
  for (const std::string_view line : split(scenario, '\n')) {
    if (!line.empty() && !line.starts_with('#') && !line.starts_with("fix "))
      text += strformat("    {}\n", line);
  }
  return text;
}

}  // namespace

std::string format_headline(const RunFinding& finding) {
  const std::string kind = uppercase(name_of(finding.kind));
  return finding.kind == RunFinding::Kind::wrong_data
             ? strformat("{}  {}", kind, format_blame(finding.blame.culprits, finding.blame.suspects))
             : strformat("{}  {}", kind, name_ranks(finding.blame.named()));
}

std::string format_finding(const RunFinding& finding, const Trace& trace) {
  SourceText source(trace);
  std::string text;
  for (const std::string_view line : split(finding.explanation, '\n'))
    text += wrap(trim(line), line.starts_with(' ') ? 4 : 2, output_width(), line.starts_with(' ') ? 2 : 0);
  if (finding.has_other_ranks)
    text += wrap(strformat("In all, {} have that fault.", name_ranks(finding.blame.named())), 2);
  if (finding.times > 1 && finding.kind != RunFinding::Kind::slow_rank)
    text += strformat("  The job made such calls {} times.\n", finding.times);
  text += format_callers(finding, source) + format_scenario(finding) + '\n';
  if (!finding.trigger.empty()) text += wrap("Set off by: " + finding.trigger, 2);
  text += wrap("Fix: " + finding.fix, 2);
  if (!finding.see.empty()) text += strformat("  See: nccl-scenarios show {}\n", finding.see);
  return printable(text);
}

std::string format_coverage(const CheckedRun& run) {
  if (run.calls == 0) return "nothing was checked, since no finished transfer between ranks was recorded\n";
  std::string text = strformat("checked {} of {}, from {}: {}\n", counted(run.calls, "call"),
                               name_ranks(run.ranks), counted(run.places, "place"),
                               run.findings.empty() ? "no finding" : counted(run.findings.size(), "finding"));
  for (const std::string& sentence : run.not_seen) text += wrap(sentence, 2);
  return text + wrap(
                    "A recording does not show the data, the job's own kernels, or branches that this run "
                    "did not take.",
                    2);
}

}  // namespace scn::evidence
