#include "runtime/report/compare/series.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

bool is_comparable(const Report& report) { return !report.partial && count_ran(report) != 0; }

SeriesStep compare_libraries(const Series& series, std::size_t from, std::size_t to) {
  // The 1% chance of a false alarm holds for all steps together.
  CompareOptions options{.old_file = label_of(series, from), .new_file = label_of(series, to)};
  options.alpha /= static_cast<double>(series.reports.size() - 1);
  Report later = series.reports[to];
  // What failed in a run that stopped early did change, and what it did not reach is unknown.
  options.ignore_missing = std::exchange(later.partial, false);
  if (options.ignore_missing) later.stopped_because.clear();
  return {from, to, compare_reports(series.reports[from], later, options)};
}

void add_creep(Series& series, std::size_t first, std::size_t last) {
  SeriesStep whole = compare_libraries(series, first, last);
  std::erase_if(whole.comparison.changes, [&](const Change& change) {
    const auto same = [&](const Change& other) {
      return other.kind == change.kind && other.name == change.name && other.timing == change.timing;
    };
    const auto has_it = [&](const SeriesStep& step) {
      return std::ranges::any_of(step.comparison.changes, same);
    };
    return change.kind != ChangeKind::slowdown || std::ranges::any_of(series.steps, has_it);
  });
  if (!whole.comparison.changes.empty()) series.steps.push_back(std::move(whole));
}

void append_samples(const std::vector<double>& more, std::vector<double>& samples) {
  samples.insert(samples.end(), more.begin(), more.end());
}

}  // namespace

bool Series::found_fault() const {
  const auto went_wrong = [](const Report& report) {
    return report.partial || !report.stopped_because.empty() || count_status(report, Status::fail) != 0;
  };
  const auto regressed = [](const SeriesStep& step) { return step.comparison.regressions() != 0; };
  return std::ranges::any_of(reports, went_wrong) || std::ranges::any_of(steps, regressed);
}

std::string label_of(const Series& series, std::size_t library) {
  const int version = series.reports[library].stack.nccl_version;
  const auto has_it = [&](const Report& report) { return report.stack.nccl_version == version; };
  return format_nccl_version(version) +
         (std::ranges::count_if(series.reports, has_it) > 1 ? strformat(" (library {})", library + 1) : "");
}

Series compare_series(std::vector<Report> reports) {
  Series series{std::move(reports)};
  std::vector<std::size_t> finished;
  for (std::size_t library = 0; library < series.reports.size(); ++library) {
    const Report& report = series.reports[library];
    const bool has_news = !report.partial || count_status(report, Status::fail) != 0;
    if (!finished.empty() && has_news)
      series.steps.push_back(compare_libraries(series, finished.back(), library));
    if (is_comparable(report)) finished.push_back(library);
  }
  if (finished.size() > 2) add_creep(series, finished.front(), finished.back());
  return series;
}

void merge_round(const Report& round, Report& report) {
  report.seconds += round.seconds;
  report.partial |= round.partial;
  if (report.stopped_because.empty()) {
    report.stopped_because = round.stopped_because;
    report.stopped_by_fail_fast = round.stopped_by_fail_fast;
  }
  for (const Result& later : round.results) {
    const auto result = std::ranges::find(report.results, later.name, &Result::name);
    if (result == report.results.end() || result->status == Status::fail) continue;
    std::map<Outcome, int> runs = result->runs;
    for (const auto& [outcome, count] : later.runs) runs[outcome] += count;
    if (later.status == Status::fail) {
      *result = later;
      result->intermittent = true;
    } else {
      result->seconds += later.seconds;
      for (Timing& timing : result->timings) {
        const auto more = std::ranges::find(later.timings, timing.name, &Timing::name);
        if (more == later.timings.end()) continue;
        append_samples(more->host_seconds, timing.host_seconds);
        append_samples(more->gpu_seconds, timing.gpu_seconds);
      }
    }
    result->runs = std::move(runs);
  }
}

}  // namespace scn
