#pragma once

#include <functional>

#include "runtime/watch/recorder_folder.hpp"
#include "runtime/watch/signal_relay.hpp"

namespace scn::watch {

/// The machine has no room for the processes and threads that watching needs. The job has not started.
class CannotWatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The user's command, run as our child with the recorder preloaded. It gets the descriptors, the process
/// group and the signal settings that we were started with. There may be only one.
class Job {
 public:
  struct Options {
    std::vector<std::string> command;
    std::filesystem::path recordings;
    /// A process whose parent has ended then becomes our child, so that processes() still finds it.
    bool keeps_orphans = false;
    /// We close the descriptors that we inherited, so that a pipe ends when the job closes it. Standard error
    /// stays open, and so does any descriptor of one of these files.
    std::vector<std::string> our_files;
  };

  /// Throws InputError if the command cannot be started, and CannotWatch.
  Job(const Options& options, const RecorderFolder& recorder);

  /// Waits for up to `time`. Once the command has ended, it returns a status as waitpid gives it.
  std::optional<int> wait(Duration time);

  /// Whether a signal that may end the job has come since the last call.
  bool take_signal() { return relay_->take_signal(); }

  /// The command and every process that it started, as far as they still run.
  [[nodiscard]] std::vector<int> processes() const;
  /// Ends them all: by SIGTERM, and five seconds later by SIGKILL. No other call may follow.
  void kill();

  /// Starts a shell command that is no part of the job. Nothing waits for it or ends it. Its output goes to
  /// the descriptor. If it fails while the job runs, wait() calls `on_failure` with its status.
  void start_beside(const std::string& command, const Environment& variables, int output,
                    std::function<void(int)> on_failure);

 private:
  int pid_ = 0;
  std::optional<SignalRelay> relay_;
  std::map<int, std::function<void(int)>> beside_;  ///< by process id, which is also that of its session
};

/// Replaces this process with the command. Throws InputError if it cannot be started.
[[noreturn]] void run_unobserved(const std::vector<std::string>& command);

}  // namespace scn::watch
