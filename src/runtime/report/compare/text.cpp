#include <algorithm>

#include "runtime/report/compare/formats.hpp"
#include "runtime/report/compare/text_parts.hpp"

namespace scn {
namespace {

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
                   comparison.backend == BackendKind::sim ? " on sim" : "");
}

std::string format_text(const Comparison& comparison, bool everything) {
  const bool lacks_cases = std::ranges::count(comparison.changes, ChangeKind::missing, &Change::kind) != 0;
  return backend_label(comparison.backend) + format_label("old", comparison.before) +
         format_label("new", comparison.after) + format_stack(comparison.stack) +
         format_remarks("warning", comparison.warnings) + format_changes(comparison.changes, everything) +
         format_remarks("note", comparison.notes) + '\n' + conclusion(comparison) + '\n' +
         (lacks_cases ? "If the new run was meant to have fewer cases, add --ignore-missing.\n" : "");
}

}  // namespace scn
