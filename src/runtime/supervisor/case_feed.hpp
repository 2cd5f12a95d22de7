#pragma once

#include "runtime/supervisor/runner.hpp"

namespace scn {

/// Cases that are made while a run goes on.
class CaseFeed {
 public:
  virtual ~CaseFeed() = default;

  /// Nothing ends the run.
  virtual std::optional<Case> next(const Runner& runner) = 0;
  /// Called before the result is reported, so that it can add to it.
  virtual void case_ended(const Case& the_case, Result& result) = 0;
};

}  // namespace scn
