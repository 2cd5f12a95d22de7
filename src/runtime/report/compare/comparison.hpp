#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/report/compare/statistics.hpp"
#include "runtime/report/result.hpp"

// What changed between two reports. docs/qualify.md lists the regressions.
namespace scn {

/// In the order that they are shown.
enum class ChangeKind : std::uint8_t {
  lost_gpu,
  new_failure,
  new_fault,  ///< it completed before; now it does not, as is expected of the new stack
  fixed,
  new_skip,
  missing,
  rate_up,
  rate_down,
  slowdown,
  speedup,
  now_runs,
  added,
  other,
};
constexpr auto enum_names(ChangeKind /*tag*/) {
  return spellings("lost-gpu", "new-failure", "new-fault", "fixed", "new-skip", "missing", "rate-up",
                   "rate-down", "slowdown", "speedup", "now-runs", "added", "other");
}

bool is_regression(ChangeKind kind);

/// "New failures", for a heading.
std::string_view title_of(ChangeKind kind);

struct RateChange {
  Rate before;
  Rate after;
  double p_value = 1;
};

struct Change {
  ChangeKind kind = ChangeKind::other;
  std::string name;    ///< the case
  std::string detail;  ///< for people
  std::string timing;  ///< the timer, if the change is in one
  std::optional<RateChange> rate;
  double slowdown = 0;  ///< for a timer that is slower, its new time over its old
};

/// A timer that both reports have. Times are medians.
struct TimingPair {
  std::string name;  ///< the case
  Timing before;
  Timing after;
  double ratio = 1;  ///< new time over old
  /// The ratio that noise alone could reach; none if there are too few samples to tell.
  std::optional<double> noise_ratio;
};

/// A value is empty if that report does not have it.
struct StackChange {
  std::string what;
  std::string before;
  std::string after;
};

struct ReportLabel {
  std::string file;
  std::string host;
  std::string started;
};

struct Comparison {
  ReportLabel before;
  ReportLabel after;
  BackendKind backend{};
  double threshold = 0;
  std::size_t cases = 0;              ///< that ran in both
  std::vector<std::string> compared;  ///< their names
  std::size_t timers_judged = 0;      ///< of `timings`, those that have enough samples
  std::vector<StackChange> stack;
  std::vector<std::string> warnings;  ///< the runs were not made alike
  std::vector<std::string> notes;     ///< what could not be judged
  std::vector<Change> changes;        ///< sorted by kind
  std::vector<TimingPair> timings;

  [[nodiscard]] std::size_t regressions() const;
};

struct CompareOptions {
  std::string old_file = "OLD";
  std::string new_file = "NEW";
  std::optional<double> threshold;  ///< 0.1 is 10% more time; by default it depends on the stack
  bool ignore_missing = false;
  double alpha = 0.01;  ///< the chance of a false alarm, for all rates together and for all timings
};

/// Throws InputError for a partial report.
void require_complete(const Report& report, const std::string& file);

/// Throws InputError if the reports are from different backends.
void require_same_backend(const Report& before, const Report& after, const CompareOptions& options);

/// Throws InputError if the two cannot be compared.
Comparison compare_reports(const Report& before, const Report& after, const CompareOptions& options);

}  // namespace scn
