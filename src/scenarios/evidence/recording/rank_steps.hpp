#pragma once

#include "scenarios/evidence/recording/comm_plan.hpp"
#include "scenarios/evidence/recording/pending_work.hpp"

namespace scn::recording {

/// Writes each rank's steps into the trace's program, and says how far its threads and streams have got.
///
/// The calls that have returned go on the rank's main thread in the order recorded, whichever thread made
/// them. Each call that has not returned is the last step of a thread.
void add_steps(RecordedRun& run, const CommPlan& plan, const std::vector<PendingWork>& all_work,
               bool connecting, Trace& trace);

}  // namespace scn::recording
