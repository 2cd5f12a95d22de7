#include "runtime/watch/terminal.hpp"

#include <algorithm>
#include <csignal>

#include "runtime/watch/processes.hpp"

namespace scn::watch {

Terminal::Terminal(int job)
    : job_(job), terminal_(getpgrp() == getpid() ? open("/dev/tty", O_RDONLY | O_NOCTTY | O_CLOEXEC) : -1) {}

Terminal::~Terminal() {
  if (terminal_ && tcgetpgrp(terminal_.number()) == job_) tcsetpgrp(terminal_.number(), getpgrp());
}

bool Terminal::is_in_foreground() const {
  const int group = terminal_ ? tcgetpgrp(terminal_.number()) : -1;
  return group == getpgrp() || group == job_;
}

void Terminal::follow_job() const {
  if (!terminal_ || getpgid(job_) != job_ || tcgetpgrp(terminal_.number()) != getpgrp()) return;
  if (tcsetpgrp(terminal_.number(), job_) != 0) return;
  // A process that has used the terminal meanwhile was stopped for that.
  const auto is_stopped = [&](int pid) {
    return getpgid(pid) == job_ && state_of(pid) == ProcessState::suspended;
  };
  if (std::ranges::any_of(descendants_of(getpid()), is_stopped)) kill(-job_, SIGCONT);
}

}  // namespace scn::watch
