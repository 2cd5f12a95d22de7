#include "runtime/report/compare/fleet.hpp"

#include <algorithm>

#include "runtime/report/json_read.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

std::string summarise_changes(ChangeKind kind, const std::vector<const Change*>& changes) {
  const Change& first = *changes.front();
  const std::string example = kind == ChangeKind::lost_gpu ? first.detail : first.name;
  if (changes.size() == 1) return strformat("{} ({})", name_of(kind), example);
  return strformat("{} x{} ({}, ...)", name_of(kind), changes.size(), example);
}

std::string summarise_stack(const std::vector<StackChange>& changes) {
  constexpr std::size_t kShown = 3;
  constexpr std::size_t kLongestValues = 40;
  const auto shown = [](const std::string& value) { return value.empty() ? "(unset)" : value; };
  std::vector<std::string> parts;
  for (const auto& [what, before, after] : changes) {
    if (parts.size() == kShown)
      return strformat("{} and {} more", join(parts, ", "), changes.size() - kShown);
    parts.push_back(before.size() + after.size() > kLongestValues
                        ? "other " + what
                        : strformat("{} {} -> {}", what, shown(before), shown(after)));
  }
  return join(parts, ", ");
}

std::string summarise(const Comparison& comparison) {
  std::map<ChangeKind, std::vector<const Change*>> by_kind;
  for (const Change& change : comparison.changes) by_kind[change.kind].push_back(&change);
  std::vector<std::string> parts;
  for (const bool regressions : {true, false}) {
    for (const auto& [kind, changes] : by_kind) {
      if (is_regression(kind) == regressions) parts.push_back(summarise_changes(kind, changes));
    }
  }
  if (!comparison.stack.empty()) parts.push_back(summarise_stack(comparison.stack));
  if (parts.empty()) parts = comparison.warnings;
  return join(parts, "; ");
}

FleetNode compare_node(const Report& baseline, const CompareOptions& options) {
  FleetNode node;
  node.comparison.after.file = options.new_file;
  try {
    const Report report = read_report(options.new_file);
    node.comparison.after = {options.new_file, report.stack.host, report.started};
    node.comparison = compare_reports(baseline, report, options);
  } catch (const InputError& error) {
    node.state = NodeState::refused;
    node.summary = error.what();
    return node;
  }
  node.comparison.timings = std::vector<TimingPair>();  // frees them: there may be thousands of nodes
  std::erase_if(node.comparison.stack, [](const StackChange& change) { return change.what == "host"; });
  node.summary = summarise(node.comparison);
  if (!node.summary.empty()) {
    node.state = node.comparison.regressions() != 0 ? NodeState::regressed : NodeState::differs;
  }
  return node;
}

}  // namespace

std::size_t Fleet::count(NodeState state) const {
  const auto matches = [&](const FleetNode& node) { return node.state == state; };
  return static_cast<std::size_t>(std::ranges::count_if(nodes, matches));
}

Fleet compare_fleet(const Report& baseline, const std::vector<std::string>& files, CompareOptions options) {
  require_complete(baseline, options.old_file);
  Fleet fleet{{options.old_file, baseline.stack.host, baseline.started}, is_sim(baseline)};
  options.alpha /= static_cast<double>(files.size());  // or a large fleet would always have a false alarm
  for (const std::string& file : files) {
    options.new_file = file;
    fleet.nodes.push_back(compare_node(baseline, options));
  }
  std::ranges::stable_sort(fleet.nodes, [](const FleetNode& first, const FleetNode& second) {
    return first.state < second.state;
  });
  return fleet;
}

}  // namespace scn
