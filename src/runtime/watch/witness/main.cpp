// A witness tells `watch` of every signal that it gets; signal_relay.hpp says why. It starts with all signals
// blocked, and with a socket to `watch` as its standard input.
//
// It sends each signal as a signalfd_siginfo. When `watch` sends a byte, it sends the signals that it has by
// then, and after them an entry with the number 0.
//
// A pipe on standard output leads from the witness in the process group of `watch` to the other one. If the
// first dies without a word, and `watch` dies too, then that group has got SIGKILL. The second then passes
// it on to JOB_GROUP, in case the job has made a group of its own.
#include <dirent.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

namespace {

/// A pipe of the job's must end when the job closes it.
void close_inherited_descriptors() {
  DIR* const folder = opendir("/proc/self/fd");
  if (folder == nullptr) return;
  while (const dirent* const entry = readdir(folder)) {
    const auto number = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
    if (number > STDERR_FILENO && number != dirfd(folder)) close(number);
  }
  closedir(folder);
}

/// Returns when `watch` has ended.
void tell_signals() {
  sigset_t all;
  sigfillset(&all);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  std::array<pollfd, 2> inputs{{{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}}};
  const auto tell = [](const signalfd_siginfo& signal) {
    return write(STDIN_FILENO, &signal, sizeof signal) > 0;
  };
  while (signals >= 0) {
    if (poll(inputs.data(), inputs.size(), -1) < 0) continue;
    char question = 0;
    const bool is_asked = inputs[0].revents != 0;
    if (is_asked && read(STDIN_FILENO, &question, 1) != 1) return;
    for (signalfd_siginfo signal{}; read(signals, &signal, sizeof signal) > 0;) {
      if (!tell(signal)) return;
    }
    if (is_asked && !tell({})) return;
  }
}

}  // namespace

int main() {
  close_inherited_descriptors();
  tell_signals();
  const char* const job_group = std::getenv("JOB_GROUP");
  const auto group = job_group == nullptr ? 0 : static_cast<int>(std::strtol(job_group, nullptr, 10));
  char word = 0;
  if (group == 0) return write(STDOUT_FILENO, &word, 1) == 1 ? 0 : 1;
  return read(STDOUT_FILENO, &word, 1) == 0 ? kill(-group, SIGKILL) : 0;
}
