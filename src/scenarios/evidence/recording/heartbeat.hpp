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

/// There is a result only if a call is stuck, the thread that made its communicator has been silent since,
/// and all later calls are a heartbeat. A receive that waits beside real work is therefore no hang.
std::optional<Heartbeat> find_heartbeat(const Recording& recording);

/// Takes the calls and threads of heartbeats out of every recording, if some process has one beside a stuck
/// call. Returns whether it did.
bool leave_out_heartbeats(std::vector<Recording>& run);

}  // namespace scn::recording
