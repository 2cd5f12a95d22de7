#include "runtime/report/fleet/summary.hpp"

#include <algorithm>

#include "runtime/report/verdict/findings.hpp"

namespace scn {

std::vector<std::string> summarise_changes(const Comparison& comparison) {
  const bool regressed = comparison.regressions() != 0;
  std::map<ChangeKind, std::vector<const Change*>> by_kind;
  for (const Change& change : comparison.changes) {
    if (is_regression(change.kind) == regressed) by_kind[change.kind].push_back(&change);
  }
  std::vector<std::string> phrases;
  for (const auto& [kind, changes] : by_kind) {
    const std::string& example =
        kind == ChangeKind::lost_gpu ? changes.front()->detail : changes.front()->name;
    phrases.push_back(changes.size() == 1
                          ? strformat("{} ({})", name_of(kind), example)
                          : strformat("{} x{} ({}, ...)", name_of(kind), changes.size(), example));
  }
  return phrases;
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

std::string summarise_failures(const Report& report) {
  const Failures failures = failures_of(report);
  if (failures.empty()) return {};
  std::map<std::string, int> counts;
  for (const Result* failure : failures) ++counts[symptom_of(*failure)];
  std::string text =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  const std::vector<int> gpus = common_gpus(report, failures).gpus;
  if (!gpus.empty())
    text += strformat(", always with GPU{} {}", gpus.size() == 1 ? "" : "s", rank_ranges(gpus));
  return text;
}

}  // namespace scn
