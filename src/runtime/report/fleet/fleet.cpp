#include "runtime/report/fleet/fleet.hpp"

#include <algorithm>
#include <filesystem>

#include "runtime/report/fleet/earlier_reports.hpp"
#include "runtime/report/fleet/expected_hosts.hpp"
#include "runtime/report/fleet/host_list.hpp"
#include "runtime/report/fleet/judge_node.hpp"
#include "runtime/report/fleet/typical_node.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

/// What the nodes are compared with: the user's baseline, or else the typical node of each model of GPU.
class Baselines {
 public:
  Baselines(const std::optional<Report>& given, const FleetFiles& files, Exclusions& exclusions)
      : given_(given) {
    if (!given) typical_ = typical_nodes(files.reports, exclusions);
  }

  [[nodiscard]] bool is_empty() const { return any() == nullptr; }
  [[nodiscard]] BackendKind backend() const {
    return any() == nullptr ? BackendKind{} : any()->stack.backend;
  }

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
    node.baseline_gpus = count_gpus(*baseline);
    node.is_busier = has_gpu_in_use(report) && !has_gpu_in_use(*baseline);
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

/// Judges one report after another.
class Census {
 public:
  Census(const std::optional<Report>& baseline, const FleetFiles& files,
         const std::vector<std::string>& expected_hosts, Exclusions& exclusions, CompareOptions options)
      : baselines_(baseline, files, exclusions),
        expected_(expected_hosts),
        exclusions_(exclusions),
        options_(std::move(options)) {
    fleet_.backend = baselines_.backend();
    fleet_.left_out = files.left_out;
    // Otherwise a large fleet would always have a false alarm.
    options_.alpha /= static_cast<double>(std::max<std::size_t>(files.reports.size(), 1));
  }

  void add_node(const ReadReport& read) {
    const std::string& file = read.file;
    FleetNode& node = fleet_.nodes.emplace_back();
    node.comparison.after.file = options_.new_file = file;
    try {
      if (!read.report) throw InputError(read.error);
      const Report& whole = *read.report;
      node.comparison.after = {file, whole.stack.host, whole.started};
      if (baselines_.is_empty() && fleet_.backend == BackendKind{}) fleet_.backend = whole.stack.backend;
      for (const std::string& host : hosts_of(whole)) node.name = expected_.heard_from(host);
      if (hosts_of(whole).size() > 1 || !is_plain_host_name(node.name)) node.name.clear();
      const Report report = exclusions_.applied_to(whole);
      require_evidence_left(whole, report, file);
      if (!judge_if_dead(report, node))
        judge_finished(report, baselines_.compare(report, options_, node), node);
    } catch (const InputError& error) {
      node.state = NodeState::refused;
      node.summary = error.what();
    }
  }

  /// A node with no later report is undecided. Call it after add_node().
  void add_earlier(const std::vector<ReportLabel>& reports) {
    std::set<std::string> heard;
    for (const FleetNode& node : fleet_.nodes) heard.insert(node.comparison.after.host);
    for (const ReportLabel& report : reports) {
      if (!heard.insert(report.host).second) continue;
      fleet_.nodes.push_back({.state = NodeState::undecided,
                              .name = expected_.heard_from(report.host),
                              .summary = "its only report is from an earlier run",
                              .comparison = {.after = report}});
    }
    if (!reports.empty()) {
      fleet_.notes.push_back(
          strformat("this leaves out {} from earlier runs, such as {}; --any-run counts them",
                    counted(reports.size(), "report"), reports.front().file));
    }
  }

  /// In `compare reports/*.json` the baseline is just the first node, and it may be a bad one.
  void add_baseline(const Report& baseline, const FleetFiles& files) {
    const std::string file = options_.old_file;
    fleet_.baseline = {file, baseline.stack.host, baseline.started};
    const auto is_sibling = [&](const std::filesystem::path& other) {
      return other.parent_path() == std::filesystem::path(file).parent_path();
    };
    const auto has_its_host = [&](const FleetNode& node) {
      return node.comparison.after.host == baseline.stack.host;
    };
    if (std::ranges::none_of(files.reports, is_sibling) || std::ranges::any_of(fleet_.nodes, has_its_host))
      return;
    if (count_status(baseline, Status::fail) != 0 || expected_.awaits(baseline.stack.host))
      add_node({file, baseline});
    const auto is_faster = [](const FleetNode& node) {
      return std::ranges::count(node.comparison.changes, ChangeKind::speedup, &Change::kind) != 0;
    };
    if (2 * std::ranges::count_if(fleet_.nodes, is_faster) > std::ssize(fleet_.nodes))
      fleet_.notes.emplace_back(
          "most nodes are faster than the baseline; if that is one of them, add --no-baseline");
  }

  Fleet finish() && {
    for (const std::string& host : expected_.silent()) {
      fleet_.nodes.push_back({.state = NodeState::missing,
                              .bad = expected_.any_heard(),
                              .name = host,
                              .summary = "no report",
                              .comparison = {.after = {.host = host}}});
    }
    std::ranges::stable_sort(fleet_.nodes, {}, &FleetNode::state);
    if (!expected_.strangers().empty()) {
      fleet_.notes.push_back(strformat(
          "--expect-nodes does not list {}{}", compress_host_list(expected_.strangers()),
          expected_.any_heard() ? ""
                                : "; no name matches, so a drain list leaves out the hosts with no report"));
    }
    add_notes();
    return std::move(fleet_);
  }

 private:
  void add_notes() {
    const auto note = [&](std::string_view noun, fmt::format_string<const std::string&> pattern, auto holds) {
      if (const auto count = std::ranges::count_if(fleet_.nodes, holds); count != 0)
        fleet_.notes.push_back(strformat<std::string>(pattern, counted(count, noun)));
    };
    std::vector<std::string> repeated;
    for (const auto& [name, count] : fleet_.reports_by_name()) {
      if (count > 1 && !name.empty()) repeated.push_back(name);
    }
    if (!repeated.empty())
      fleet_.notes.push_back("there are several reports from " + compress_host_list(repeated) +
                             ", and each counts");
    note("bad report", "a drain list leaves out {} with no single, plain host name",
         [](const FleetNode& node) { return node.bad && node.name.empty(); });
    note("node", "a drain list leaves out {} that nothing shows to be at fault", [](const FleetNode& node) {
      return !node.bad && node.state <= NodeState::undecided && node.state != NodeState::missing;
    });
    note("node",
         "the speed of {} is not judged, since no timer has enough samples with the baseline's ranks and "
         "layout; --tag quick has such a timer",
         [](const FleetNode& node) {
           return !node.bad && node.comparison.cases != 0 && node.comparison.timers_judged == 0;
         });
  }

  Baselines baselines_;
  ExpectedHosts expected_;
  Exclusions& exclusions_;
  CompareOptions options_;
  Fleet fleet_;
};

}  // namespace

std::size_t Fleet::count(NodeState state) const {
  return static_cast<std::size_t>(std::ranges::count(nodes, state, &FleetNode::state));
}

std::map<std::string, int> Fleet::reports_by_name() const {
  std::map<std::string, int> counts;
  for (const FleetNode& node : nodes) ++counts[node.name];
  return counts;
}

Fleet compare_fleet(const std::optional<Report>& baseline, FleetFiles files, const FleetRun& run,
                    Exclusions& exclusions, const CompareOptions& options) {
  if (baseline) require_complete(*baseline, options.old_file);
  const auto earlier =
      run.latest_only ? take_earlier_reports(files.reports, run.job) : std::vector<ReportLabel>();
  Census census(baseline, files, run.expected_hosts, exclusions, options);
  for_each_report(files.reports, [&](const ReadReport& read) { census.add_node(read); });
  if (baseline) census.add_baseline(*baseline, files);
  census.add_earlier(earlier);
  return std::move(census).finish();
}

}  // namespace scn
