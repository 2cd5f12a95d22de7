#pragma once

#include "runtime/report/result.hpp"
#include "runtime/supervisor/outcome/watchdog.hpp"
#include "runtime/worker/messages.hpp"

namespace scn {

/// What one run of a case did.
struct Attempt {
  std::optional<Outcome> outcome;  ///< none if it was cut short
  std::optional<Stall> stall;
  std::vector<RankFault> faults;  ///< in the order that they were reported
  std::vector<TimerSample> samples;
  std::string log;
  bool in_recovered_worker = false;  ///< an earlier case had gone wrong in the same worker
};

/// A Timing for each timer, in the order of their first use, from the samples of every completed run.
std::vector<Timing> timings_of(const Program& program, const std::vector<std::vector<TimerSample>>& runs);

}  // namespace scn
