#include "runtime/report/compare/exclusions.hpp"

#include <algorithm>

#include "scenarios/program/case_name.hpp"

namespace scn {

Report Exclusions::applied_to(Report report) {
  const auto excludes = [&](const Result& result) {
    bool excluded = false;
    for (const std::string& pattern : patterns_) {
      if (std::ranges::count(result.tags, pattern) == 0 && !selects(pattern, CaseName::of(result.name)))
        continue;
      excluded = true;
      matched_.insert(pattern);
      cases_.insert(result.name);
    }
    return excluded;
  };
  std::erase_if(report.results, excludes);
  const Result pair_check{.name = "platform/pair-speed"};
  if (!report.pair_speeds.empty() && excludes(pair_check)) report.pair_speeds.clear();
  return report;
}

std::vector<std::string> Exclusions::notes() const {
  std::vector<std::string> notes;
  if (!cases_.empty()) notes.push_back("--exclude left out " + counted(cases_.size(), "case"));
  for (const std::string& pattern : patterns_) {
    if (!matched_.contains(pattern)) notes.push_back(strformat("--exclude '{}' leaves nothing out", pattern));
  }
  return notes;
}

}  // namespace scn
