#include "runtime/report/fleet/judge_node.hpp"

#include <algorithm>

#include "runtime/report/fleet/summary.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/verdict/findings.hpp"

namespace scn {
namespace {

std::string why_dead(const Report& report) {
  if (report.partial && report.stack.gpus.empty()) return "could not start: " + report.stopped_because;
  if (report.triage) return "a plain all-reduce fails. " + report.triage->conclusion;
  if (report.partial) return "did not finish: " + report.stopped_because;
  if (count_ran(report) == 0) return "no case ran";
  return report.stopped_because;
}

/// A faulty program may fail on any node, so its failure counts only if the baseline passed it.
bool speaks_against_node(const Result& failure, const Comparison& comparison) {
  if (failure.expect == Verdict::ok && !failure.predicted_faulty) return true;
  const auto is_new = [&](const Change& change) {
    return change.kind == ChangeKind::new_failure && change.name == failure.name;
  };
  return std::ranges::count(comparison.compared, failure.name) != 0 &&
         std::ranges::any_of(comparison.changes, is_new);
}

/// A report lacks cases because of its flags, and a node with more GPUs needs more memory for a case.
bool speaks_against_node(const Change& change, const FleetNode& node) {
  if (change.kind == ChangeKind::new_skip) return !node.has_more_gpus;
  return is_regression(change.kind) && change.kind != ChangeKind::missing &&
         change.kind != ChangeKind::new_failure;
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
  if (report.partial && report.stopped_because.ends_with("--fail-fast was given") &&
      failures_of(report).empty())
    throw InputError(file + ": --fail-fast stopped its run at a case that --exclude leaves out");
}

bool judge_if_dead(const Report& report, FleetNode& node) {
  node.summary = why_dead(report);
  node.bad = !node.summary.empty();
  if (node.bad) node.state = NodeState::failed;
  return node.bad;
}

void judge_finished(const Report& report, const std::string& remark, FleetNode& node) {
  Comparison& comparison = node.comparison;
  const Failures failures = failures_of(report);
  for (const Change& change : comparison.changes) {
    node.slowdown = std::max(node.slowdown, change.slowdown);
    node.bad |= speaks_against_node(change, node);
  }
  for (const Result* failure : failures) node.bad |= speaks_against_node(*failure, comparison);
  std::erase_if(comparison.stack, [](const StackChange& change) { return change.what == "host"; });
  node.summary = summarise_node(report, remark, comparison);
  node.state = comparison.regressions() != 0 ? NodeState::regressed
               : !failures.empty()           ? NodeState::failed
               : node.summary.empty()        ? NodeState::same
                                             : NodeState::differs;
  // There may be thousands of nodes.
  comparison.timings = std::vector<TimingPair>();
  comparison.compared = std::vector<std::string>();
}

}  // namespace scn
