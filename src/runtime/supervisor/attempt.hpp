#pragma once

#include "runtime/supervisor/watchdog.hpp"

namespace scn {

/// What one run of a case did.
struct Attempt {
  std::optional<Outcome> outcome;  ///< none if it was cut short
  std::optional<Stall> stall;
  std::vector<RankFault> faults;  ///< in the order that they were reported
  std::vector<TimerSample> samples;
  std::string log;
};

}  // namespace scn
