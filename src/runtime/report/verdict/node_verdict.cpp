#include "runtime/report/verdict/node_verdict.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/coverage.hpp"
#include "runtime/report/verdict/findings.hpp"
#include "runtime/report/verdict/remedies.hpp"

namespace scn {
namespace {

/// Only a program that is known to be correct can show that a node is good or bad.
bool tests_the_node(const Result& result) {
  if (result.status == Status::fail && result.runs.empty() && result.name == kBandwidthCase)
    return false;  // it could not run
  return result.built_in && !result.predicted_faulty && result.expect == Verdict::ok &&
         result.obstacle == Obstacle::none;
}

/// A failure with an obstacle leaves the verdict open. So does a skipped check of the platform, and a `quick`
/// case that the environment forbids.
bool leaves_verdict_open(const Result& result) {
  if (result.obstacle == Obstacle::none) return false;
  return result.status == Status::fail || is_platform_check(result) ||
         (is_environmental(result.obstacle) && std::ranges::count(result.tags, "quick") != 0);
}

/// Whether the driver, a GPU or a correct program failed, with nothing in the environment to explain it.
bool shows_fault_of_node(const Report& report, const Failures& failures) {
  const bool has_no_gpu = report.partial && report.stack.gpus.empty() && report.results.empty() &&
                          report.obstacle == Obstacle::none;
  const bool alarm_after_last_case = !report.partial && !report.stopped_because.empty();
  return has_no_gpu || report.unkillable_worker || alarm_after_last_case ||
         std::ranges::any_of(failures, [](const Result* failure) { return tests_the_node(*failure); });
}

std::string subject_of(const Report& report) {
  if (is_sim(report)) return "the simulated node";
  const std::size_t hosts = hosts_of(report).size();
  return hosts > 1 ? strformat("the job's {} nodes", hosts) : "node " + report.stack.host;
}

/// Why a run that shows no fault of the node still leaves a doubt. Empty if it leaves none.
std::string why_in_doubt(const Report& report, const Failures& failures) {
  if (const auto open = std::ranges::find_if(report.results, leaves_verdict_open);
      open != report.results.end()) {
    return strformat("{} {}: {}", open->name,
                     open->status == Status::skip ? "was skipped" : "could not test it", open->reason);
  }
  if (report.partial)
    return strformat("The run {}: {}", report.stack.gpus.empty() ? "could not start" : "did not finish",
                     report.stopped_because);
  if (std::ranges::any_of(failures, [](const Result* failure) {
        return failure->built_in && failure->expect != Verdict::ok;
      }))
    return "No correct program failed, but the stack did not treat a faulty one as the rules predict";
  return failures.empty() ? "" : "The fault may lie in the scenarios that failed";
}

/// Why a run in which all went well is too short to pass the node. Empty if it is long enough.
std::string why_too_short(const Report& report) {
  if (report.flags.contains("rerun")) return "No case failed again, and a rerun leaves the others out";
  const auto passed = [](const Result& result) {
    return result.status == Status::pass && tests_the_node(result);
  };
  if (static_cast<std::size_t>(std::ranges::count_if(report.results, passed)) <= kTooFewCasesToJudge)
    return "Too few correct programs ran; use --tag quick";
  if (report.verified_collectives && report.verified_collectives->empty())
    return "The run did not check every collective";
  return {};
}

void add_remedies(const Report& report, NodeVerdict& verdict) {
  std::set<std::string> remedies{remedy_for(report.obstacle, report)};
  for (const Result& result : report.results) {
    if (leaves_verdict_open(result)) remedies.insert(remedy_for(result.obstacle, report));
  }
  remedies.erase("");
  verdict.next.insert(verdict.next.end(), remedies.begin(), remedies.end());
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
    verdict.findings.push_back(strformat("{}: {}.",
                                         report.stack.gpus.empty() ? "Could not start"
                                         : report.partial          ? "Stopped early"
                                                                   : "Alarm",
                                         report.stopped_because));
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
  const bool is_long = count_ran(report) > kTooFewCasesToJudge;
  NodeVerdict verdict;
  if (shows_fault_of_node(report, failures)) {
    verdict = {Health::failed, subject_of(report) + " FAILED.", sum_up_by_symptom(failures)};
    explain_failure(report, failures, verdict);
  } else if (const std::string why = why_in_doubt(report, failures); !why.empty()) {
    verdict = {Health::undecided, strformat("UNDECIDED for {}. {}.", subject_of(report), why)};
    verdict.doubt = why;
    if (is_long) verdict.findings = sum_up_by_symptom(failures);
    add_remedies(report, verdict);
    if (is_long && std::ranges::count(failures, Obstacle::none, &Result::obstacle) != 0)
      verdict.next.emplace_back(
          "`reproduce NAME` makes a bug report of a case, and --exclude NAME leaves it out.");
  } else if (const std::string lack = why_too_short(report); !lack.empty()) {
    verdict = {Health::undecided, strformat("UNDECIDED for {}. {}.", subject_of(report), lack)};
  } else {
    verdict = {Health::passed, subject_of(report) + " PASSED."};
    verdict.next.emplace_back(is_sim(report) ? "Run it without --backend sim on a node with GPUs."
                                             : "Nothing needs fixing.");
  }
  if (is_long || !report.pair_speeds.empty()) describe_coverage(report, verdict);
  return verdict;
}

}  // namespace scn
