#include "runtime/report/fleet/judge_node.hpp"

#include <algorithm>

#include "runtime/report/fleet/summary.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/findings.hpp"
#include "runtime/report/verdict/node_verdict.hpp"

namespace scn {
namespace {

std::string why_dead(const Report& report) {
  if (report.partial && report.stack.gpus.empty()) return "could not start: " + report.stopped_because;
  if (report.triage) return "a plain all-reduce fails. " + report.triage->conclusion;
  if (report.partial) return "did not finish: " + report.stopped_because;
  if (count_ran(report) == 0) return "no case ran";
  return report.stopped_because;
}

/// Only a slowdown or a lost GPU can. Other regressions come from the run's flags, from the software, or from
/// cases that may go wrong on any node.
bool speaks_against_node(const Change& change, const Report& report, const FleetNode& node) {
  if (change.kind == ChangeKind::slowdown) return !node.is_busier;
  return change.kind == ChangeKind::lost_gpu && !was_given_fewer_gpus(report, node.baseline_gpus);
}

std::string summarise_node(const Report& report, const std::string& remark, const Comparison& comparison) {
  const Failures failures = failures_of(report);
  std::vector<std::string> parts = summarise_changes(comparison);
  if (!failures.empty() &&
      std::ranges::count(comparison.changes, ChangeKind::new_failure, &Change::kind) == 0) {
    parts.insert(parts.begin(), strformat("{} ({}{}){}", counted(failures.size(), "failure"),
                                          failures.front()->name, failures.size() == 1 ? "" : ", ...",
                                          remark.empty() ? ", as in the baseline" : ""));
  }
  parts.insert(parts.end(), {summarise_failures(report), remark, summarise_stack(comparison.stack)});
  std::erase(parts, "");
  return join(parts.empty() ? comparison.warnings : parts, "; ");
}

}  // namespace

void require_evidence_left(const Report& whole, const Report& report, const std::string& file) {
  if (count_ran(report) == 0 && count_ran(whole) != 0 && !whole.triage)
    throw InputError(file + ": --exclude leaves no case that ran");
  if (report.stopped_by_fail_fast && failures_of(report).empty())
    throw InputError(file + ": --fail-fast stopped its run at a case that --exclude leaves out");
}

bool judge_if_dead(const Report& report, FleetNode& node) {
  node.summary = why_dead(report);
  if (node.summary.empty()) return false;
  const NodeVerdict verdict = verdict_on(report);
  node.bad = verdict.state == Health::failed;
  node.state = node.bad ? NodeState::failed : NodeState::undecided;
  if (!verdict.doubt.empty()) node.summary = verdict.doubt;
  return true;
}

void judge_finished(const Report& report, const std::string& remark, FleetNode& node) {
  Comparison& comparison = node.comparison;
  const NodeVerdict verdict = verdict_on(report);
  // More GPUs change which cases fit, how fast they are and how often they hang.
  if (count_gpus(report) > node.baseline_gpus) {
    std::erase_if(comparison.changes, [](const Change& change) {
      return is_regression(change.kind) && change.kind != ChangeKind::new_failure;
    });
  }
  node.bad = verdict.state == Health::failed;
  for (const Change& change : comparison.changes) {
    node.slowdown = std::max(node.slowdown, change.slowdown);
    node.bad |= verdict.doubt.empty() && speaks_against_node(change, report, node);
  }
  std::erase_if(comparison.stack, [](const StackChange& change) { return change.what == "host"; });
  node.summary = verdict.doubt.empty() ? summarise_node(report, remark, comparison) : verdict.doubt;
  node.state = !verdict.doubt.empty()          ? NodeState::undecided
               : comparison.regressions() != 0 ? NodeState::regressed
               : node.bad                      ? NodeState::failed
               : node.summary.empty()          ? NodeState::same
                                               : NodeState::differs;
  // There may be thousands of nodes.
  comparison.timings = std::vector<TimingPair>();
  comparison.compared = std::vector<std::string>();
}

}  // namespace scn
