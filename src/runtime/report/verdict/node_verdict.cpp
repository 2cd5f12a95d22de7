#include "runtime/report/verdict/node_verdict.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/coverage.hpp"
#include "runtime/report/verdict/findings.hpp"

namespace scn {
namespace {

/// Only a program that is known to be correct can show that a node is good or bad.
bool tests_the_node(const Result& result) {
  if (result.status == Status::fail && result.runs.empty() && result.name == kBandwidthCase)
    return false;  // it could not run
  return result.built_in && !result.predicted_faulty && result.expect == Verdict::ok;
}

std::string subject_of(const Report& report) {
  if (is_sim(report)) return "the simulated node";
  const std::size_t hosts = hosts_of(report).size();
  return hosts > 1 ? strformat("the job's {} nodes", hosts) : "node " + report.stack.host;
}

/// Why a run in which no correct program failed does not pass the node. Empty if it does.
std::string why_undecided(const Report& report, const Failures& failures) {
  if (report.partial) return "The run did not finish: " + report.stopped_because;
  if (std::ranges::any_of(failures, [](const Result* failure) {
        return failure->built_in && failure->expect != Verdict::ok;
      }))
    return "No correct program failed, but the stack did not treat a faulty one as the rules predict";
  if (!failures.empty()) return "The fault may lie in the scenarios that failed";
  if (report.flags.contains("rerun")) return "No case failed again, and a rerun leaves the others out";
  // These fit on any sound GPU, so one that is skipped hints at a process that holds the GPU's memory.
  const auto left_out = std::ranges::find_if(report.results, [](const Result& result) {
    return result.status == Status::skip && std::ranges::count(result.tags, "quick") != 0 &&
           !contains(result.reason, "--max-memory") && !contains(result.reason, " backend has no ");
  });
  if (left_out != report.results.end())
    return strformat("{} was skipped: {}", left_out->name, left_out->reason);
  const auto passed = [](const Result& result) {
    return result.status == Status::pass && tests_the_node(result);
  };
  if (static_cast<std::size_t>(std::ranges::count_if(report.results, passed)) <= kTooFewCasesToJudge)
    return "Too few correct programs ran; use --tag quick";
  return {};
}

std::string confirm_suspect(const Report& report, int suspect) {
  std::set<int> others = gpus_that_ran(report);
  others.erase(suspect);
  return strformat(
      "Add --devices {} to that. If the cases then pass, suspect GPU {} or its links. If they fail on "
      "another GPU, suspect the software.",
      rank_ranges({others.begin(), others.end()}, 0), suspect);
}

void explain_failure(const Report& report, const Failures& failures, NodeVerdict& verdict) {
  if (!is_sim(report))
    verdict.next.push_back(
        strformat("Keep jobs away, and look for {}.", traits_of(report.stack.backend).health_tool));
  if (report.triage) verdict.findings.push_back(report.triage->conclusion);
  if (!report.stopped_because.empty() && !report.triage)
    verdict.findings.push_back(
        strformat("{}: {}.", report.partial ? "Stopped early" : "Alarm", report.stopped_because));
  if (failures.empty()) return;
  verdict.next.emplace_back("Run the failures again: `run --rerun REPORT`, with the file that --json wrote.");
  const Suspects suspects = common_gpus(report, failures);
  if (suspects.gpus.empty()) return;
  verdict.findings.insert(verdict.findings.begin(), suspects.evidence);
  if (gpus_that_ran(report).size() > 2) verdict.next.push_back(confirm_suspect(report, suspects.gpus.back()));
}

}  // namespace

NodeVerdict verdict_on(const Report& report) {
  const Failures failures = failures_of(report);
  const bool alarm = !report.partial && !report.stopped_because.empty();
  const bool is_long = count_ran(report) > kTooFewCasesToJudge;
  NodeVerdict verdict;
  if (alarm ||
      std::ranges::any_of(failures, [](const Result* failure) { return tests_the_node(*failure); })) {
    verdict = {Health::failed, subject_of(report) + " FAILED.", sum_up_by_symptom(failures)};
    explain_failure(report, failures, verdict);
  } else if (const std::string why = why_undecided(report, failures); !why.empty()) {
    verdict = {Health::undecided, strformat("UNDECIDED for {}. {}.", subject_of(report), why)};
    if (is_long) verdict.findings = sum_up_by_symptom(failures);
    if (is_long && !failures.empty())
      verdict.next.emplace_back(
          "`reproduce NAME` makes a bug report of a case, and --exclude NAME leaves it out.");
  } else {
    verdict = {Health::passed, subject_of(report) + " PASSED."};
    verdict.next.emplace_back(is_sim(report) ? "Run it without --backend sim on a node with GPUs."
                                             : "Nothing needs fixing.");
  }
  if (is_long || !report.pair_speeds.empty()) describe_coverage(report, verdict);
  return verdict;
}

}  // namespace scn
