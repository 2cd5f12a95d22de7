#pragma once

#include <set>

#include "runtime/report/result.hpp"

namespace scn {

/// The cases that --exclude leaves out. A pattern is a tag, a family, or a glob for a scenario, a variant or
/// a case, in lower case.
class Exclusions {
 public:
  explicit Exclusions(std::vector<std::string> patterns = {}) : patterns_(std::move(patterns)) {}

  Report applied_to(Report report);

  /// Says how many cases were left out so far, and which patterns matched none.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  std::vector<std::string> patterns_;
  std::set<std::string> matched_;
  std::set<std::string> cases_;
};

}  // namespace scn
