#pragma once

#include "scenarios/evidence/recording/code_location.hpp"
#include "scenarios/frames/frameworks.hpp"

// Where a process stands in its own code, by its sighting and by the calls that its threads are in.
namespace scn::recording {

/// Tells the threads of one rank from those of others in its process.
using IsRanks = std::function<bool(const Thread&)>;

/// The thread that does the rank's work. That is the main thread, unless only others have called NCCL, or one
/// makes most of the calls. It is null if the sighting has no thread.
const Sighting::Thread* working_thread(const Recording& recording, const IsRanks& is_ranks = {});

/// A wait outside NCCL.
struct WaitOnHost {
  HostWait kind = HostWait::none;
  Duration time{};                         ///< of a meeting
  const Sighting::Thread* seen = nullptr;  ///< null for MPI_Barrier, which the recorder sees

  [[nodiscard]] bool is_meeting() const { return scn::is_meeting(kind); }
};

/// A meeting counts on any thread, and another wait only on the working thread. A process that waits in NCCL
/// has none, since PyTorch's frames look the same for NCCL and for Gloo.
WaitOnHost wait_on_host(const Recording& recording);

/// A line of the user's. `file` may be any last part of its path.
struct SourceLine {
  std::string file;
  int line = 0;
};

/// Takes "FILE:LINE". Throws InputError.
SourceLine parse_source_line(const std::string& text);

/// Whether a thread, a call that has not returned, or the oldest unfinished NCCL call has one of
/// the lines on its stack.
bool stands_at(const Recording& recording, const std::vector<SourceLine>& lines,
               const Symbolizer& symbolizer);

}  // namespace scn::recording
