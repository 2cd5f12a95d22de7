#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/report/compare/formats.hpp"
#include "runtime/report/compare/series.hpp"
#include "runtime/report/compare/text_parts.hpp"
#include "runtime/report/formats.hpp"
#include "runtime/report/measures.hpp"

namespace scn {
namespace {

std::string label_of(const Series& series, const SeriesStep& step) {
  return strformat("{} -> {}", label_of(series, step.from), label_of(series, step.to));
}

/// "3 of 21 cases failed", and why the run stopped.
std::string describe_library_run(const Report& report) {
  std::string text =
      strformat("{} of {} failed", count_status(report, Status::fail), counted(count_ran(report), "case"));
  if (!report.stopped_because.empty())
    text += strformat("; {}: {}", report.partial ? "stopped early" : "alarm", report.stopped_because);
  return text;
}

std::string format_changed_cases(const Series& series, bool everything) {
  constexpr std::size_t kMostRows = 40;
  // Regressions come first, and the steps of one case stay together.
  std::map<std::string, Rows> by_case;
  std::set<std::string> regressed;
  for (const SeriesStep& step : series.steps) {
    for (const Change& change : step.comparison.changes) {
      const std::string name = change.timing.empty() ? change.name : change.name + ' ' + change.timing;
      by_case[name].emplace_back(
          name, strformat("{}  {}: {}", label_of(series, step), name_of(change.kind), change.detail));
      if (is_regression(change.kind)) regressed.insert(name);
    }
  }
  std::string text;
  for (const bool worse : {true, false}) {
    Rows rows;
    for (const auto& [name, steps] : by_case) {
      if (regressed.contains(name) == worse) rows.insert(rows.end(), steps.begin(), steps.end());
    }
    const std::size_t count = rows.size();
    if (!everything) rows.resize(std::min(count, kMostRows));
    if (count != 0)
      text += (worse ? "\nCases that regressed\n" : "\nOther cases that changed\n") + format_rows(rows);
    if (rows.size() < count) text += strformat("  and {} more; --verbose shows them\n", count - rows.size());
  }
  return text;
}

}  // namespace

std::string conclusion(const Series& series) {
  std::vector<std::string> parts;
  for (const SeriesStep& step : series.steps) {
    if (const std::size_t count = step.comparison.regressions(); count != 0)
      parts.push_back(strformat("{} in {}", counted(count, "regression"), label_of(series, step)));
  }
  if (parts.empty()) parts.emplace_back(series.steps.empty() ? "none could be compared" : "no regression");
  for (std::size_t library = 0; library < series.reports.size(); ++library) {
    const Report& report = series.reports[library];
    if (report.partial) {
      parts.push_back(strformat("the run on {} did not finish", label_of(series, library)));
    } else if (const std::size_t failed = count_status(report, Status::fail); failed != 0) {
      parts.push_back(strformat("{} failed on {}", counted(failed, "case"), label_of(series, library)));
    }
  }
  return strformat("{} libraries{}: {}.", series.reports.size(),
                   is_sim(series.reports.front()) ? " on sim" : "", join(parts, "; "));
}

std::string format_text(const Series& series, bool everything) {
  Rows libraries;
  for (std::size_t library = 0; library < series.reports.size(); ++library) {
    const Report& report = series.reports[library];
    libraries.emplace_back(label_of(series, library),
                           trim(describe_library_run(report) + "  " + report.stack.nccl_path));
  }
  std::vector<std::string> notes;
  for (const SeriesStep& step : series.steps) {
    for (const std::string& note : step.comparison.notes)
      notes.push_back(strformat("{}: {}", label_of(series, step), note));
  }
  return backend_label(series.reports.front().stack.backend) + "Libraries\n" + format_rows(libraries) +
         format_changed_cases(series, everything) + format_remarks("note", notes) + '\n' +
         conclusion(series) + '\n';
}

std::string format_json(const Series& series) {
  Json document = json_document("libraries");
  document["backend"] = name_of(series.reports.front().stack.backend);
  document["conclusion"] = conclusion(series);
  document["found_fault"] = series.found_fault();
  Json& steps = document["steps"] = Json::array();
  for (const SeriesStep& step : series.steps)
    steps.push_back(
        {{"from", step.from}, {"to", step.to}, {"comparison", encode_comparison(step.comparison)}});
  Json& reports = document["reports"] = Json::array();
  for (const Report& report : series.reports) reports.push_back(Json::parse(format_json(report)));
  return dump_json(document);
}

std::string format_junit(const Series& series) {
  JunitSuite suite{.sim = is_sim(series.reports.front()), .output = format_text(series, true)};
  for (std::size_t library = 0; library < series.reports.size(); ++library) {
    const Report& report = series.reports[library];
    const bool sound =
        !report.partial && report.stopped_because.empty() && count_status(report, Status::fail) == 0;
    suite.cases.push_back({.group = "libraries",
                           .name = "NCCL " + label_of(series, library),
                           .seconds = report.seconds,
                           .kind = sound ? JunitCase::Kind::passed : JunitCase::Kind::failure,
                           .message = describe_library_run(report)});
  }
  for (const SeriesStep& step : series.steps) {
    for (JunitCase& entry : junit_cases(step.comparison)) {
      entry.name += strformat(" ({})", label_of(series, step));
      suite.cases.push_back(std::move(entry));
    }
  }
  return format_junit(suite);
}

}  // namespace scn
