#pragma once

#include <set>

#include "scenarios/evidence/recording/recording.hpp"

// A *heartbeat* is a background thread's small and rare calls on a communicator of its own. It goes on while
// the job's work is stuck, and so is no progress.
namespace scn::recording {

struct Heartbeat {
  std::set<std::uint16_t> comms;  ///< indexes into Recording::comms
  Duration stuck_for{};           ///< the other communicators have made no progress for so long
};

/// What one process shows. There is a result only if a call is stuck, and all later calls are a heartbeat.
/// The main thread, and the one that made the stuck communicator, must have been silent since.
std::optional<Heartbeat> find_heartbeat(const Recording& recording);

/// Takes the calls and threads of heartbeats out of every recording, and returns whether it did. It does so
/// only if every member of a heartbeat is recorded, and none of them does other work. So a receive that waits
/// beside the job's work is no hang.
bool leave_out_heartbeats(std::vector<Recording>& run);

}  // namespace scn::recording
