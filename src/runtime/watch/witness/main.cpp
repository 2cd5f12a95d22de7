// A witness tells `watch` of every signal that it gets; signal_relay.hpp says why. It starts with all signals
// blocked, and with a socket to `watch` as its standard input.
//
// It sends each signal as a signalfd_siginfo. When `watch` sends a byte, it sends the signals that it has by
// then, and after them an entry with the number 0.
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

}  // namespace

int main() {
  close_inherited_descriptors();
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
    if (is_asked && read(STDIN_FILENO, &question, 1) != 1) return 0;
    for (signalfd_siginfo signal{}; read(signals, &signal, sizeof signal) > 0;) {
      if (!tell(signal)) return 0;
    }
    if (is_asked && !tell({})) return 0;
  }
  return 1;
}
