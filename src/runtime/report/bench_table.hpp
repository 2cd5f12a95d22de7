#pragma once

#include "runtime/report/result.hpp"

namespace scn {

/// Writes a row for each timer to standard output, as each case ends.
class BenchTable : public Reporter {
 public:
  void suite_started(const Report& report, std::size_t cases) override;
  void case_ended(const Result& result) override;
  void suite_ended(const Report& report) override;

 private:
  bool has_heading_ = false;
  std::string last_skip_;  ///< a sweep is often skipped for one reason, which is given once
};

}  // namespace scn
