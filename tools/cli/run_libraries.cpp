#include <algorithm>
#include <numeric>

#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "runtime/report/compare/formats.hpp"
#include "runtime/report/compare/series.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/supervisor/suite.hpp"

namespace scn {
namespace {

/// The timed cases run this many times on each library, in an order that reverses each time. A machine that
/// warms up or gets busy then slows all libraries alike.
constexpr int kTimedRounds = 3;

std::vector<Case> timed_cases(const std::vector<Case>& cases, const Report& report) {
  std::vector<Case> timed;
  std::ranges::copy_if(cases, std::back_inserter(timed), [&](const Case& the_case) {
    const auto result = std::ranges::find(report.results, the_case.name(), &Result::name);
    return result != report.results.end() && result->status == Status::pass && !result->timings.empty();
  });
  return timed;
}

class LibraryRuns {
 public:
  /// Loads each library once, so that a wrong path is found before any case runs.
  LibraryRuns(const std::vector<Case>& cases, const RunOptions& options,
              const std::vector<std::string>& paths)
      : cases_(cases), options_(paths.size(), options) {
    for (std::size_t library = 0; library < paths.size(); ++library) {
      options_[library].nccl_path = paths[library];
      Report& report = reports_.emplace_back(Runner(options_[library]).header());
      report.partial = true;
      report.stopped_because = "its turn had not come";
    }
  }

  /// `save` gets the series as it stands before each library's turn.
  void run_first_round(Reporter& console, const std::function<void(const Series&)>& save) {
    for (std::size_t library = 0; library < reports_.size() && interruption().empty(); ++library) {
      save(series());
      reports_[library] = run_suite(cases_, options_[library], console);
    }
  }

  void run_timed_rounds() {
    std::vector<std::size_t> order(reports_.size());
    std::iota(order.begin(), order.end(), 0);
    for (int round = 1; round < kTimedRounds; ++round) {
      std::ranges::reverse(order);
      for (const std::size_t library : order) {
        const std::vector<Case> timed = timed_cases(cases_, reports_[library]);
        if (timed.empty() || reports_[library].partial || !interruption().empty()) continue;
        options_[library].checks_platform = false;
        Reporter silent;
        merge_round(run_suite(timed, options_[library], silent), reports_[library]);
      }
    }
  }

  [[nodiscard]] Series series() const { return compare_series(reports_); }

 private:
  const std::vector<Case>& cases_;
  std::vector<RunOptions> options_;  ///< by library
  std::vector<Report> reports_;      ///< likewise
};

}  // namespace

Exit run_on_libraries(const std::vector<Case>& cases, const RunOptions& options, const Arguments& arguments) {
  if (cluster_processes() > 1 || !options.own_ranks.empty())
    throw InputError(
        "several --nccl libraries are compared in one process; save a report of each, and use compare");
  if (arguments.has("dot")) throw InputError("--dot needs a run of one library");
  const OutputFiles outputs(arguments);
  const bool prints = !outputs.owns_standard_output();
  const bool verbose = console_options(arguments).verbose;
  ConsoleReporter console({.verbose = verbose, .quiet = !verbose});
  Reporter silent;

  LibraryRuns runs(cases, options, arguments.all("nccl"));
  // Saving early keeps an earlier run's file from passing for this one's, if this one is killed.
  runs.run_first_round(prints ? console : silent, [&](const Series& so_far) {
    outputs.save_progress([&](std::string_view flag) { return format_findings(flag, so_far); });
  });
  runs.run_timed_rounds();
  const Series series = runs.series();
  outputs.write([&](std::string_view flag) { return format_findings(flag, series); });
  if (prints) print('\n' + format_text(series, verbose));
  pass_on_signal();
  if (series.found_fault()) return Exit::found_fault;
  return series.steps.empty() ? Exit::nothing_ran : Exit::ok;
}

}  // namespace scn
