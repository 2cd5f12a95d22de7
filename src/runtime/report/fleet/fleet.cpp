#include "runtime/report/fleet/fleet.hpp"

#include <algorithm>

#include "runtime/report/fleet/host_list.hpp"
#include "runtime/report/fleet/summary.hpp"
#include "runtime/report/fleet/typical_node.hpp"
#include "runtime/report/json_read.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

/// The hosts that should have a report. A scheduler's name often lacks the domain that a host gives itself.
class ExpectedHosts {
 public:
  explicit ExpectedHosts(const std::vector<std::string>& hosts) : silent_(hosts.begin(), hosts.end()) {
    for (const std::string& host : hosts) {
      by_name_[lowercase(host)] = host;
      by_short_name_.emplace(short_name(host), host);
    }
  }

  /// Returns the name under which the host is expected, or its own if it is not.
  std::string heard_from(const std::string& host) {
    const std::string name = lowercase(host);
    auto found = by_name_.find(name);
    if (found == by_name_.end()) found = by_name_.find(short_name(host));
    std::string expected = found == by_name_.end() ? host : found->second;
    if (found == by_name_.end() && by_short_name_.count(name) == 1)
      expected = by_short_name_.find(name)->second;
    silent_.erase(expected);
    return expected;
  }

  [[nodiscard]] const std::set<std::string>& silent() const { return silent_; }

 private:
  static std::string short_name(const std::string& host) { return lowercase(host.substr(0, host.find('.'))); }

  std::set<std::string> silent_;
  std::map<std::string, std::string> by_name_;
  std::multimap<std::string, std::string> by_short_name_;
};

/// Empty if the run went to its end and left the node in order.
std::string why_dead(const Report& report) {
  if (report.partial && report.stack.gpus.empty()) return "could not start: " + report.stopped_because;
  if (report.triage) return "a plain all-reduce fails. " + report.triage->conclusion;
  if (report.partial) return "did not finish: " + report.stopped_because;
  if (count_ran(report) == 0) return "no case ran";
  return report.stopped_because;
}

/// Cases that a report lacks were left out by its flags, which is no fault of the node.
bool speaks_against_node(const Change& change) {
  return is_regression(change.kind) && change.kind != ChangeKind::missing;
}

/// `remark` says why it was not compared, if it was not.
void judge_finished(const Report& report, const std::string& remark, FleetNode& node) {
  Comparison& comparison = node.comparison;
  for (const Change& change : comparison.changes) node.slowdown = std::max(node.slowdown, change.slowdown);
  comparison.timings = std::vector<TimingPair>();  // frees them: there may be thousands of nodes
  comparison.compared = std::vector<std::string>();
  std::erase_if(comparison.stack, [](const StackChange& change) { return change.what == "host"; });

  const std::size_t failures = count_status(report, Status::fail);
  const auto is_new_failure = [](const Change& change) { return change.kind == ChangeKind::new_failure; };
  std::vector<std::string> parts = summarise_changes(comparison);
  if (failures != 0 && std::ranges::none_of(comparison.changes, is_new_failure)) {
    const std::string& first = std::ranges::find(report.results, Status::fail, &Result::status)->name;
    parts.insert(parts.begin(),
                 strformat("{} ({}{}){}", counted(failures, "failure"), first, failures == 1 ? "" : ", ...",
                           remark.empty() ? ", as in the baseline" : ""));
  }
  parts.insert(parts.end(), {summarise_failures(report), remark, summarise_stack(comparison.stack)});
  std::erase(parts, "");
  node.summary = join(parts.empty() ? comparison.warnings : parts, "; ");
  node.bad = failures != 0 || std::ranges::any_of(comparison.changes, speaks_against_node);
  node.state = comparison.regressions() != 0 ? NodeState::regressed
               : failures != 0               ? NodeState::failed
               : node.summary.empty()        ? NodeState::same
                                             : NodeState::differs;
}

/// What the nodes are compared with: the user's baseline, or else the typical node of each model of GPU.
class Baselines {
 public:
  Baselines(const std::optional<Report>& given, const FleetFiles& files, Exclusions& exclusions)
      : given_(given) {
    if (!given) typical_ = typical_nodes(files.reports, exclusions);
  }

  [[nodiscard]] bool is_empty() const { return any() == nullptr; }
  [[nodiscard]] bool sim() const { return any() != nullptr && is_sim(*any()); }

  /// Compares the node with its baseline, or returns why it has none. Throws InputError.
  std::string compare(const Report& report, const CompareOptions& options, FleetNode& node) const {
    const auto typical = typical_.find(gpu_models(report));
    const Report* baseline = typical == typical_.end() ? any() : &typical->second.report;
    if (baseline != nullptr) require_same_backend(*baseline, report, options);
    if (given_ && gpu_models(*given_) != gpu_models(report))
      return "not compared: the baseline has another model of GPU";
    const bool lacks_peer = typical == typical_.end() ||
                            (typical->second.nodes == 1 && typical->second.report.started == report.started &&
                             typical->second.report.stack.host == report.stack.host);
    if (!given_ && lacks_peer) return "not compared: no other good node is like it";
    node.comparison = compare_reports(*baseline, report, options);
    return {};
  }

 private:
  [[nodiscard]] const Report* any() const {
    if (given_) return &*given_;
    return typical_.empty() ? nullptr : &typical_.begin()->second.report;
  }

  const std::optional<Report>& given_;
  std::map<std::set<std::string>, TypicalNode> typical_;
};

void add_fleet_notes(Fleet& fleet) {
  std::map<std::string, int> reports_of;
  std::size_t nameless = 0;
  std::size_t untimed = 0;
  for (const FleetNode& node : fleet.nodes) {
    if (!node.name.empty()) ++reports_of[node.name];
    nameless += node.bad && node.name.empty() ? 1 : 0;
    untimed += !node.bad && node.comparison.cases != 0 && node.comparison.timers_judged == 0 ? 1 : 0;
  }
  std::vector<std::string> repeated;
  for (const auto& [name, count] : reports_of) {
    if (count > 1) repeated.push_back(name);
  }
  if (!repeated.empty())
    fleet.notes.push_back("there are several reports from " + compress_host_list(repeated) +
                          ", and each counts");
  if (nameless != 0) {
    fleet.notes.push_back(strformat("a drain list leaves out {} with no single, plain host name",
                                    counted(nameless, "bad report")));
  }
  if (untimed != 0) {
    fleet.notes.push_back(
        strformat("the speed of {} is not judged, since no timer has enough samples; {} has",
                  counted(untimed, "node"), kBandwidthCase));
  }
}

}  // namespace

std::size_t Fleet::count(NodeState state) const {
  return static_cast<std::size_t>(std::ranges::count(nodes, state, &FleetNode::state));
}

Fleet compare_fleet(const std::optional<Report>& baseline, const FleetFiles& files,
                    const std::vector<std::string>& expected_hosts, Exclusions& exclusions,
                    CompareOptions options) {
  if (baseline) require_complete(*baseline, options.old_file);
  const Baselines baselines(baseline, files, exclusions);
  Fleet fleet{.sim = baselines.sim(), .left_out = files.left_out};
  if (baseline) fleet.baseline = {options.old_file, baseline->stack.host, baseline->started};
  ExpectedHosts expected(expected_hosts);
  // Otherwise a large fleet would always have a false alarm.
  options.alpha /= static_cast<double>(std::max<std::size_t>(files.reports.size(), 1));
  for (const std::string& file : files.reports) {
    FleetNode& node = fleet.nodes.emplace_back();
    node.comparison.after.file = options.new_file = file;
    try {
      const Report report = exclusions.applied_to(read_report(file));
      node.comparison.after = {file, report.stack.host, report.started};
      fleet.sim |= baselines.is_empty() && is_sim(report);
      for (const std::string& host : hosts_of(report)) node.name = expected.heard_from(host);
      if (hosts_of(report).size() > 1 || !is_plain_host_name(node.name)) node.name.clear();
      if (node.summary = why_dead(report); node.summary.empty()) {
        judge_finished(report, baselines.compare(report, options, node), node);
      } else {
        node.state = NodeState::failed;
        node.bad = true;
      }
    } catch (const InputError& error) {
      node.state = NodeState::refused;
      node.summary = error.what();
    }
  }
  for (const std::string& host : expected.silent()) {
    fleet.nodes.push_back({.state = NodeState::missing,
                           .bad = true,
                           .name = host,
                           .summary = "no report",
                           .comparison = {.after = {.host = host}}});
  }
  std::ranges::stable_sort(fleet.nodes, {}, &FleetNode::state);
  add_fleet_notes(fleet);
  return fleet;
}

}  // namespace scn
