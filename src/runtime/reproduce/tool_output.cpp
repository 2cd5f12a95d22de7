#include "runtime/reproduce/tool_output.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "scenarios/support/text.hpp"

namespace scn {
namespace {

using Clock = std::chrono::steady_clock;

/// 0 if it could not start.
pid_t start(std::vector<std::string> command, int output) {
  std::vector<char*> words(command.size() + 1, nullptr);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, words.front(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? pid : 0;
}

/// False if the deadline or the cap came before the end.
bool read_to_end(int input, Clock::time_point deadline, std::string& text) {
  constexpr std::size_t kMostBytes = 4U << 20U;
  std::array<char, 16384> block{};
  while (Clock::now() < deadline && text.size() < kMostBytes) {
    pollfd ready{input, POLLIN, 0};
    if (poll(&ready, 1, 100) <= 0) continue;
    const ssize_t got = read(input, block.data(), block.size());
    if (got == 0) return true;
    if (got > 0) text.append(block.data(), static_cast<std::size_t>(got));
  }
  return false;
}

/// A process stuck in the driver ignores SIGKILL, so the wait is bounded.
void kill_and_reap(pid_t pid) {
  kill(pid, SIGKILL);
  for (int tries = 0; tries < 200 && waitpid(pid, nullptr, WNOHANG) == 0; ++tries) usleep(10'000);
}

}  // namespace

std::optional<std::string> tool_output(const std::vector<std::string>& command, Duration deadline) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const pid_t pid = start(command, ends[1]);
  close(ends[1]);
  std::optional<std::string> text;
  if (pid != 0) {
    if (!read_to_end(ends[0], Clock::now() + deadline, text.emplace())) {
      *text += strformat("\n[{} was stopped before it finished]\n", command.front());
    }
    kill_and_reap(pid);
  }
  close(ends[0]);
  return text;
}

}  // namespace scn
