#include "runtime/report/compare/formats.hpp"

namespace scn {

std::vector<JunitCase> junit_cases(const Comparison& comparison) {
  std::map<std::string, JunitCase> by_name;
  for (const std::string& name : comparison.compared) by_name[name];
  for (const Change& change : comparison.changes) {
    JunitCase& entry = by_name[change.name];
    const std::string text = (change.timing.empty() ? "" : change.timing + ": ") + change.detail;
    entry.details += strformat("{}: {}\n", name_of(change.kind), text);
    if (!is_regression(change.kind) || entry.kind == JunitCase::Kind::failure) continue;
    entry.kind = JunitCase::Kind::failure;
    entry.type = name_of(change.kind);
    entry.message = text;
  }
  std::vector<JunitCase> cases;
  for (auto& [name, entry] : by_name) {
    entry.group = "compare";
    entry.name = name;
    cases.push_back(std::move(entry));
  }
  return cases;
}

std::string format_junit(const Comparison& comparison) {
  return format_junit(JunitSuite{.sim = comparison.backend == BackendKind::sim,
                                 .cases = junit_cases(comparison),
                                 .output = format_text(comparison, true)});
}

}  // namespace scn
