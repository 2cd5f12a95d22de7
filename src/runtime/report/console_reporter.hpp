#pragma once

#include <set>
#include <string>

#include "runtime/report/result.hpp"

namespace scn {

struct ConsoleOptions {
  bool verbose = false;  ///< every case gets a line, and expected hangs are explained
  bool quiet = false;    ///< only the cases that fail get a line
  bool verdict = false;  ///< the summary gives the verdict on the node
};

/// Writes to standard output: colour and a progress line only on a terminal. Throws InputError if it cannot.
///
/// A run of a few cases explains each of them. A longer run gives each a line in a pipe or a file, and is
/// quiet on a terminal. A run whose number of cases is open (0) gives a line only to those that fail.
class ConsoleReporter : public Reporter {
 public:
  explicit ConsoleReporter(ConsoleOptions options = {});

  void suite_started(const Report& report, std::size_t cases) override;
  void case_started(const std::string& name) override;
  void case_ended(const Result& result) override;
  void suite_ended(const Report& report) override;

 private:
  void write(const std::string& text) const;

  ConsoleOptions options_;
  bool terminal_;
  bool colour_;
  std::size_t cases_ = 0;
  std::size_t ended_ = 0;
  std::size_t failed_ = 0;
  std::set<std::string> symptoms_explained_;
};

}  // namespace scn
