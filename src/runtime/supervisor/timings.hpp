#pragma once

#include "runtime/report/result.hpp"
#include "runtime/worker/messages.hpp"

namespace scn {

/// A Timing for each timer, in the order of their first use, from the samples of every completed run.
std::vector<Timing> timings_of(const Program& program, const std::vector<std::vector<TimerSample>>& runs);

}  // namespace scn
