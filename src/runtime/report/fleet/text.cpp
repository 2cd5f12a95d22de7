#include <algorithm>

#include "runtime/report/compare/text_parts.hpp"
#include "runtime/report/fleet/fleet.hpp"
#include "runtime/report/fleet/host_list.hpp"

namespace scn {
namespace {

constexpr std::size_t kMostMinorLines = 5;

using Group = std::vector<const FleetNode*>;

/// Nodes share a line if it says the same of them, and they regressed in the same cases.
std::vector<Group> group_alike(const Fleet& fleet) {
  std::vector<Group> groups;
  std::map<std::string, std::size_t> index_of;
  for (const FleetNode& node : fleet.nodes) {
    std::string key = strformat("{} {}", name_of(node.state), node.summary);
    for (const Change& change : node.comparison.changes) {
      if (is_regression(change.kind) && change.kind != ChangeKind::lost_gpu) key += '\n' + change.name;
    }
    const auto [entry, is_new] = index_of.emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&node);
  }
  return groups;
}

/// `reports_of` counts the reports of each name. A host that has several is told by the file.
std::string label_of(const Group& group, const std::map<std::string, int>& reports_of, bool everything) {
  constexpr std::size_t kLongest = 60;
  std::vector<std::string> hosts;
  std::vector<std::string> parts;
  for (const FleetNode* node : group) {
    const ReportLabel& report = node->comparison.after;
    if (!node->name.empty() && reports_of.at(node->name) == 1) {
      hosts.push_back(node->name);
    } else {
      parts.push_back(report.host.empty() ? report.file : strformat("{} ({})", report.host, report.file));
    }
  }
  if (!hosts.empty()) parts.insert(parts.begin(), compress_host_list(hosts));
  std::string label = join(parts, ", ");
  if (group.size() == 1) return label;
  const bool cut = !everything && group.front()->state > NodeState::refused && label.size() > kLongest;
  if (cut) label = label.substr(0, label.find_last_of(",[", kLongest)) + "...";
  return strformat("{} ({} nodes)", label, group.size());
}

std::string format_nodes(const Fleet& fleet, bool everything) {
  const std::map<std::string, int> reports_of = fleet.reports_by_name();
  Rows rows;
  std::size_t minor_lines = 0;
  std::size_t not_shown = 0;
  for (const Group& group : group_alike(fleet)) {
    const FleetNode& first = *group.front();
    if (first.state == NodeState::same && !everything) continue;
    if (first.state == NodeState::differs && !everything && ++minor_lines > kMostMinorLines) {
      not_shown += group.size();
      continue;
    }
    const double slowdown = std::ranges::max(group, {}, &FleetNode::slowdown)->slowdown;
    rows.emplace_back(label_of(group, reports_of, everything),
                      trim(strformat("{:9}  {}", name_of(first.state), describe_node(first, slowdown))));
  }
  return (rows.empty() ? "" : "\n") + format_rows(rows) +
         (not_shown == 0 ? "" : strformat("  and {} more that are no worse; --all shows them\n", not_shown));
}

std::string format_left_out(const std::vector<std::string>& files, bool everything) {
  if (files.empty()) return {};
  constexpr std::size_t kMostNamed = 10;
  const std::size_t named = everything ? files.size() : std::min(files.size(), kMostNamed);
  return strformat(
      "\nleft out, as no report of a node: {}{}\n", one_line(join(std::span(files).first(named), ", ")),
      named == files.size() ? "" : strformat(" and {} more; --all names them", files.size() - named));
}

}  // namespace

std::string describe_node(const FleetNode& node, double slowdown) {
  if (slowdown == 0) return node.summary;
  return strformat("up to {:.{}f} times as slow; {}", slowdown, slowdown < 10 ? 2 : 0, node.summary);
}

std::string conclusion(const Fleet& fleet) {
  std::vector<std::string> parts;
  const auto add = [&](NodeState state, std::string_view words) {
    if (fleet.count(state) != 0) parts.push_back(strformat("{} {}", fleet.count(state), words));
  };
  add(NodeState::failed, "failed");
  add(NodeState::regressed, "regressed");
  add(NodeState::missing, "with no report");
  add(NodeState::undecided, "undecided");
  add(NodeState::refused, "could not be compared");
  const auto lone = static_cast<std::size_t>(std::ranges::count_if(fleet.nodes, [](const FleetNode& node) {
    return node.state == NodeState::differs && node.comparison.cases == 0;
  }));
  if (lone != 0) parts.push_back(strformat("{} with no failure but nothing to be compared with", lone));
  if (const std::size_t others = fleet.count(NodeState::differs) - lone; others != 0)
    parts.push_back(strformat("{} different but no worse", others));
  add(NodeState::same, fleet.baseline ? "the same as the baseline" : "the same as the typical node");
  return strformat("{}{}: {}.", counted(fleet.nodes.size(), "node"),
                   fleet.backend == BackendKind::sim ? " on sim" : "", join(parts, ", "));
}

std::string format_text(const Fleet& fleet, bool everything) {
  return backend_label(fleet.backend) +
         (fleet.baseline
              ? format_label("baseline", *fleet.baseline)
              : "no baseline: each node is compared with the typical node that has its model of GPU\n") +
         format_nodes(fleet, everything) + format_left_out(fleet.left_out, everything) +
         format_remarks("note", fleet.notes) + '\n' + conclusion(fleet) + '\n';
}

}  // namespace scn
