#include "runtime/process/tool_output.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "runtime/process/descriptor.hpp"
#include "runtime/process/spawn.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
namespace {

using Clock = std::chrono::steady_clock;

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

std::optional<std::string> tool_output(const std::vector<std::string>& command, Duration deadline) try {
  auto [input, output] = make_pipe();
  const pid_t pid =
      spawn(command.front(), command, {{STDOUT_FILENO, output.number()}, {STDERR_FILENO, output.number()}});
  output = Descriptor();
  std::string text;
  if (!read_to_end(input.number(), Clock::now() + deadline, text))
    text += strformat("\n[{} was stopped before it finished]\n", command.front());
  kill_and_reap(pid);
  return text;
} catch (const std::system_error&) {
  return std::nullopt;
}

std::optional<std::string> gdb_output(int id, const std::string& command, Duration deadline) {
  // Without debuginfod, so that nothing about the program leaves the machine.
  return tool_output({"gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex",
                      "set print thread-events off", "-p", std::to_string(id), "-ex", command},
                     deadline);
}

}  // namespace scn
