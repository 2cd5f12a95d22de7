#pragma once

#include "scenarios/evidence/recording/recorded_run.hpp"

namespace scn::recording {

/// Gives each rank of the trace its stacks and its wait on the host. A note says whose stacks are not known.
void add_stacks(RecordedRun& run, Trace& trace);

}  // namespace scn::recording
