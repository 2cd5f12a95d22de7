#pragma once

#include <chrono>

#include "cli/output_files.hpp"
#include "runtime/report/console_reporter.hpp"

namespace scn {

/// --json, --junit and --html.
Flags report_flags();

/// --dot, --verbose and --quiet, for `run` and `report`.
Flags run_output_flags();
ConsoleOptions console_options(const Arguments& arguments);

/// The report in the format that a flag such as "json" names.
std::string format_as(std::string_view flag, const Report& report);

/// The exit code of the run that made the report.
Exit exit_code_of(const Report& report);

/// Writes the reports that those flags and --dot ask for. It also saves them between cases, marked partial,
/// so that even SIGKILL leaves the finished results. Under MPI, only the first process makes one.
class ReportFiles : public Reporter {
 public:
  /// Throws InputError for an unwritable path, so make it before anything runs.
  explicit ReportFiles(const Arguments& arguments) : files_(arguments) { files_.empty_earlier(); }

  [[nodiscard]] bool empty() const { return files_.files().empty(); }
  /// True for `--json -`: the console report must then stay off standard output.
  [[nodiscard]] bool owns_standard_output() const { return files_.owns_standard_output(); }

  void suite_started(const Report& report, std::size_t cases) override;
  void case_ended(const Result& result) override;
  /// Tries every file, then throws InputError if any could not be written.
  void suite_ended(const Report& report) override;

 private:
  using Clock = std::chrono::steady_clock;

  void save_progress();

  OutputFiles files_;
  Report so_far_;
  std::size_t cases_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::duration time_saving_{};
};

}  // namespace scn
