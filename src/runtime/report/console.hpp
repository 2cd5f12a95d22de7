#pragma once

#include <string>

#include "runtime/report/result.hpp"

namespace scn {

/// The stack that was really found, the layout, and each setting that the tool made.
std::string format_header(const Report& report);

/// One line; then the diagnosis, faults and timings where they matter. `detailed` also explains a hang that
/// was expected.
std::string format_result(const Result& result, bool detailed, bool colour = false);

/// The triage, the cases that failed and the counts.
std::string format_summary(const Report& report, bool colour = false);

/// Writes to standard output: colour and a progress line only on a terminal. Throws InputError if it cannot.
class ConsoleReporter : public Reporter {
 public:
  /// Expected hangs are explained if `verbose`, or if there are only a few cases. If their number is
  /// open (0), only `verbose` gives a line to those that did not fail.
  explicit ConsoleReporter(bool verbose = false);

  void suite_started(const Report& report, std::size_t cases) override;
  void case_started(const std::string& name) override;
  void case_ended(const Result& result) override;
  void suite_ended(const Report& report) override;

 private:
  void write(const std::string& text) const;

  bool verbose_;
  bool terminal_;
  bool colour_;
  std::size_t cases_ = 0;
  std::size_t ended_ = 0;
  std::size_t failed_ = 0;
};

}  // namespace scn
