#include <algorithm>
#include <set>

#include "runtime/report/compare/formats.hpp"

namespace scn {
namespace {

constexpr std::string_view kSimLabel =
    "SIM: these runs were simulated, and say nothing about a driver or GPU\n";

/// Reports may come from anywhere: their text must not drive the terminal or forge a line.
std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  return line;
}

using Rows = std::vector<std::pair<std::string, std::string>>;

std::string format_rows(const Rows& rows) {
  constexpr std::size_t kWidestColumn = 50;
  std::size_t width = 0;
  for (const auto& [label, text] : rows) width = std::max(width, std::min(label.size(), kWidestColumn));
  std::string table;
  for (const auto& [label, text] : rows)
    table += strformat("  {:{}}  {}\n", one_line(label), width, one_line(text));
  return table;
}

std::string format_label(std::string_view role, const ReportLabel& label) {
  return one_line(strformat("{}  {}  ({}, {})", role, label.file, label.host, label.started)) + '\n';
}

std::string format_stack(const std::vector<StackChange>& changes) {
  if (changes.empty()) return "\nStack: no change\n";
  const auto shown = [](const std::string& value) { return value.empty() ? "(unset)" : value; };
  Rows rows;
  for (const auto& [what, before, after] : changes)
    rows.emplace_back(what, shown(before) + " -> " + shown(after));
  return "\nStack\n" + format_rows(rows);
}

std::string format_changes(const std::vector<Change>& changes, bool everything) {
  std::map<ChangeKind, Rows> by_kind;
  for (const Change& change : changes) {
    by_kind[change.kind].emplace_back(change.timing.empty() ? change.name : change.name + " " + change.timing,
                                      change.detail);
  }
  std::string text;
  for (auto& [kind, rows] : by_kind) {
    const std::size_t count = rows.size();
    if (!everything) rows.resize(std::min<std::size_t>(count, is_regression(kind) ? 30 : 10));
    text += strformat("\n{} ({}){}\n{}", title_of(kind), count, is_regression(kind) ? "  REGRESSION" : "",
                      format_rows(rows));
    if (rows.size() < count) text += strformat("  and {} more; --all shows them\n", count - rows.size());
  }
  return text;
}

std::string format_remarks(std::string_view prefix, const std::vector<std::string>& remarks) {
  std::string text = remarks.empty() ? "" : "\n";
  for (const std::string& remark : remarks) text += strformat("{}: {}\n", prefix, one_line(remark));
  return text;
}

}  // namespace

std::string conclusion(const Comparison& comparison) {
  const std::size_t regressions = comparison.regressions();
  std::string compared = counted(comparison.cases, "case");
  if (!comparison.timings.empty()) {
    compared += strformat(" and {} (threshold {:g}%)", counted(comparison.timings.size(), "timer"),
                          comparison.threshold * 100);
  }
  return strformat("{}; compared {}{}.",
                   regressions == 0 ? "No regression" : counted(regressions, "regression"), compared,
                   comparison.sim ? " on sim" : "");
}

std::string conclusion(const Fleet& fleet) {
  std::vector<std::string> parts;
  const auto add = [&](NodeState state, std::string_view words) {
    if (fleet.count(state) != 0) parts.push_back(strformat("{} {}", fleet.count(state), words));
  };
  add(NodeState::regressed, "regressed");
  add(NodeState::refused, "could not be compared");
  add(NodeState::differs, "different but no worse");
  add(NodeState::same, "the same as the baseline");
  return strformat("{}{}: {}.", counted(fleet.nodes.size(), "node"), fleet.sim ? " on sim" : "",
                   join(parts, ", "));
}

std::string format_text(const Comparison& comparison, bool everything) {
  return std::string(comparison.sim ? kSimLabel : "") + format_label("old", comparison.before) +
         format_label("new", comparison.after) + format_stack(comparison.stack) +
         format_remarks("warning", comparison.warnings) + format_changes(comparison.changes, everything) +
         format_remarks("note", comparison.notes) + '\n' + conclusion(comparison) + '\n';
}

std::string format_text(const Fleet& fleet, bool everything) {
  std::multiset<std::string_view> hosts;
  for (const FleetNode& node : fleet.nodes) hosts.insert(node.comparison.after.host);
  Rows rows;
  for (const FleetNode& node : fleet.nodes) {
    if (node.state == NodeState::same && !everything) continue;
    const auto& [file, host, started] = node.comparison.after;
    const bool host_tells = !host.empty() && std::next(hosts.lower_bound(host)) == hosts.upper_bound(host);
    const std::string label = host_tells ? host : host.empty() ? file : strformat("{} ({})", host, file);
    rows.emplace_back(label, trim(strformat("{:9}  {}", name_of(node.state), node.summary)));
  }
  return std::string(fleet.sim ? kSimLabel : "") + format_label("baseline", fleet.baseline) +
         (rows.empty() ? "" : "\n") + format_rows(rows) + '\n' + conclusion(fleet) + '\n';
}

}  // namespace scn
