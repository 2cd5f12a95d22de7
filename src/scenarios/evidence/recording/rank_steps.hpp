#pragma once

#include "scenarios/evidence/recording/backlog.hpp"

namespace scn::recording {

/// Writes each rank's steps into the trace's program, and says how far its threads and streams have got.
///
/// The calls that have returned go on the rank's main thread in the order recorded, whichever thread made
/// them. Each call that has not returned is the last step of a thread.
void add_steps(RecordedRun& run, const std::vector<Backlog>& backlogs, bool connecting,
               evidence::Trace& trace);

}  // namespace scn::recording
