#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/process/descriptor.hpp"
#include "scenarios/support/units.hpp"

namespace scn::watch {

/// The user's command, run with the recorder preloaded. It shares our standard streams and process group, and
/// the signals that are sent to us alone are passed on to it. There may be only one.
class Job {
 public:
  /// The recorder writes to `recordings`; if that is empty, the command runs without it. Only a job that is
  /// `killable` may be killed. Throws InputError if the command cannot be started.
  Job(const std::vector<std::string>& command, const std::string& recordings, bool killable);

  /// Waits for up to `time`. Returns the status that waitpid gave, once the command has ended.
  std::optional<int> wait(Duration time);

  /// Whether a signal has come since the last call.
  static bool take_signal();

  /// Ends the command and every process that it started: by SIGTERM, and five seconds later by SIGKILL.
  void kill();

 private:
  Descriptor library_;
  int pid_ = 0;
};

/// Ends this process as the job ended: with its exit code, or by its signal.
[[noreturn]] void exit_like(int status);

enum class ProcessState : std::uint8_t {
  running,
  suspended,  ///< by a signal or a debugger
  ending,     ///< it exits, and runs none of its own code again
  ended,      ///< a zombie too
};
ProcessState state_of(int pid);

}  // namespace scn::watch
