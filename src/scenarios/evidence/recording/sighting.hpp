#pragma once

#include <string_view>

#include "scenarios/frames/frameworks.hpp"
#include "scenarios/support/units.hpp"

namespace scn::recording {

/// The Python stacks that `watch` has read from a process that stood still.
///
/// A file keeps them as a JSON object with the names below. Times are in nanoseconds, and a frame is an array
/// of its function, file and line. A name that is absent has its default.
struct Sighting {
  struct Thread {
    int child = 0;  ///< the id of the child process that it belongs to; 0 for the process's own
    int id = 0;     ///< the kernel's; 0 if it is not known
    std::uint64_t python_state = 0;
    CallStack stack;
    std::string exception;  ///< the type of the one that it is handling
    CallStack raised_at;
    Duration unchanged{};  ///< for how long every look has found this stack
    /// For how long it has been in one call, which a loop that comes back to the same stack is not. It is
    /// measured only while a thread of the process is in a barrier, or makes a process group.
    Duration in_one_call{};

    [[nodiscard]] bool is_in_meeting() const { return is_meeting(host_wait_of(stack)); }
  };

  std::vector<Thread> threads;  ///< the process's main thread comes first
  std::string failure;          ///< why the stacks could not be read

  [[nodiscard]] bool is_empty() const { return threads.empty() && failure.empty(); }
};

std::string to_text(const Sighting& sighting);
/// A text that is cut or damaged gives a sighting with a failure.
Sighting parse_sighting(std::string_view text);

}  // namespace scn::recording
