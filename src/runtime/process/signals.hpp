#pragma once

#include <array>
#include <csignal>
#include <string>

namespace scn {

/// While one exists, SIGINT, SIGTERM and SIGHUP ask the suite to stop, so that its reports are written.
class SignalCatcher {
 public:
  SignalCatcher();
  SignalCatcher(const SignalCatcher&) = delete;
  SignalCatcher& operator=(const SignalCatcher&) = delete;
  ~SignalCatcher();

 private:
  std::array<struct sigaction, 3> previous_{};
};

/// "interrupted by SIGINT", or empty.
std::string interruption();

/// Dies of the signal that was caught, if any, as a shell or a launcher expects.
void pass_on_signal();

// These two change how this process takes signals, and remember what it was started with.
void set_own_disposition(int number, sighandler_t disposition);
void block_all_signals();
/// Undoes them, for a user's program that this process is about to become.
void restore_inherited_signals();

/// "SIGSEGV".
std::string signal_name(int number);

}  // namespace scn
