#pragma once

#include "runtime/report/compare/comparison.hpp"

// One selection of cases, run on several NCCL libraries.
namespace scn {

/// What changed from one library to a later one. Both are indexes into Series::reports.
struct SeriesStep {
  std::size_t from = 0;
  std::size_t to = 0;
  Comparison comparison;
};

struct Series {
  std::vector<Report> reports;  ///< in the order that the libraries were given
  std::vector<SeriesStep> steps;

  /// Whether a case failed or regressed, or a run did not finish.
  [[nodiscard]] bool found_fault() const;
};

/// Compares each library with the last one before it whose run finished. A further step, from the first to
/// the last, has the timers that crept past the threshold in no single step.
Series compare_series(std::vector<Report> reports);

/// Adds a later run of some of the report's cases: its samples, or its failures.
void merge_round(const Report& round, Report& report);

/// "2.28.3", with the library's position if another has the same version.
std::string label_of(const Series& series, std::size_t library);

std::string conclusion(const Series& series);
std::string format_text(const Series& series, bool everything);
std::string format_json(const Series& series);
std::string format_junit(const Series& series);

}  // namespace scn
