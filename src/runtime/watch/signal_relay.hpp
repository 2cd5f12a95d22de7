#pragma once

#include <sys/signalfd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/process/descriptor.hpp"
#include "runtime/watch/terminal.hpp"
#include "scenarios/support/units.hpp"

namespace scn::watch {

/// Makes `watch` stand in for the job towards its parent. Each signal reaches the job once, and `watch` stops
/// when the job does. A thread of its own does this, so that no slow or crashed analysis gets in the way.
///
/// A signal does not say whether it was sent to `watch` alone, or to the job as well. So `watch` starts two
/// witnesses: small processes that tell it which signals they get. One is in our process group, as the job
/// is at first. The other has a group of its own, as the job may have later. A signal that also reached the
/// job's witness was sent to the whole group or to every process, and is not passed on.
class SignalRelay {
 public:
  /// The calling thread must have all signals blocked, and be the only thread. There may be only one relay.
  /// The witnesses show `command` as their own, so that a pattern that finds the job finds them too.
  SignalRelay(int job, const std::filesystem::path& witness, std::vector<std::string> command);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// Waits for up to `time`. Once the job has ended, it returns a status as waitpid gives it. The job is left
  /// a zombie, so that its id stands for no other process.
  std::optional<int> wait_for_job(Duration time);

  /// Whether a signal that may end the job has come since the last call.
  bool take_signal() { return signalled_.exchange(false); }

  [[nodiscard]] bool is_witness(int pid) const {
    return pid == witnesses_[0].pid || pid == witnesses_[1].pid;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Signal {
    signalfd_siginfo info;
    Clock::time_point time;
    std::optional<Clock::time_point> paired;  ///< of a witness's: when we got the same one
  };
  struct Witness {
    int pid = 0;
    Descriptor socket;  ///< closed if the witness has ended
    std::deque<Signal> signals;

    ~Witness();
    /// Returns whether it has answered our question.
    bool read();
    /// Makes sure that it has told every signal so far.
    void catch_up();
    /// Whether it got the signal too.
    bool pair(const Signal& ours);
  };

  void start_witnesses(const std::filesystem::path& program, std::vector<std::string> command);
  Witness& jobs_witness();
  void run();
  void read_own_signals(const Descriptor& source);
  void pass_on_due_signals();
  void pass_on(const Signal& signal);
  void follow_job();
  void stop_with_job(int its_signal);
  [[nodiscard]] int milliseconds_to_wait() const;

  int job_;
  Terminal terminal_{job_};
  Descriptor signals_;
  std::pair<Descriptor, Descriptor> handed_over_;  ///< a pipe for the signals that a handler takes
  std::array<Witness, 2> witnesses_;               ///< the first is in our process group
  std::deque<Signal> waiting_;                     ///< ours, until a witness tells of them or time is up
  int stop_signal_ = 0;                            ///< one that we have got since the last SIGCONT
  std::optional<Clock::time_point> job_ended_;
  std::atomic<bool> signalled_ = false;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  std::condition_variable status_known_;
  std::optional<int> status_;
  std::thread thread_;
};

/// Ends this process as the job ended: with its exit code, or by its signal.
[[noreturn]] void exit_like(int status);

}  // namespace scn::watch
