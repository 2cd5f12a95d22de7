#include "runtime/supervisor/worker_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>

#include "runtime/supervisor/queues.hpp"
#include "runtime/supervisor/signals.hpp"

namespace scn {
namespace {

constexpr std::size_t kTailBytes = 4096;
constexpr std::size_t kEchoBytes = 16U << 20U;
constexpr std::chrono::milliseconds kTimeToCleanUp(250);
constexpr std::chrono::seconds kTimeToBeReaped(4);

Environment whole_environment() {
  Environment variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

/// Out of the way of the numbers that the child is given.
Descriptor raised(int descriptor) {
  return Descriptor(checked(fcntl(descriptor, F_DUPFD_CLOEXEC, kBoardDescriptor + 1), "fcntl"));
}

int spawn(Environment variables, int channel, int board, int output) {
  variables.merge(whole_environment());
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(name + '=' + value);
  std::vector<char*> pointers(entries.size() + 1);
  std::transform(entries.begin(), entries.end(), pointers.begin(),
                 [](std::string& entry) { return entry.data(); });

  const std::array<std::pair<Descriptor, int>, 4> inherited{{{raised(output), STDOUT_FILENO},
                                                             {raised(output), STDERR_FILENO},
                                                             {raised(channel), kChannelDescriptor},
                                                             {raised(board), kBoardDescriptor}}};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [from, to] : inherited) posix_spawn_file_actions_adddup2(&actions, from.number(), to);
  // In a group of its own, Ctrl-C does not reach it and look like a crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::string name = "nccl-scenarios";
  std::string command = "worker";
  const std::array<char*, 3> arguments{name.data(), command.data(), nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, arguments.data(), pointers.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a worker");
  return pid;
}

}  // namespace

Environment user_environment() {
  Environment variables = whole_environment();
  std::erase_if(variables, [](const auto& entry) {
    return !entry.first.starts_with("NCCL_") && !entry.first.starts_with("CUDA_");
  });
  return variables;
}

WorkerProcess::WorkerProcess(WorkerSpec spec, int board) : spec_(std::move(spec)) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  channel_ = Channel(Descriptor(ends[0]));
  const Descriptor their_channel(ends[1]);
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe");
  output_ = Descriptor(ends[0]);
  const Descriptor their_output(ends[1]);
  checked(fcntl(output_.number(), F_SETFL, O_NONBLOCK), "fcntl");
  // Whoever turns on NCCL's log wants to read it.
  if (std::getenv("NCCL_DEBUG") != nullptr) echo_left_ = kEchoBytes;
  (void)std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, the kernel would keep a crash's cause to itself
  Environment variables = spec_.environment;
  if (spec_.queues > kDefaultQueues) variables[kQueuesVariable] = std::to_string(spec_.queues);
  pid_ = spawn(variables, their_channel.number(), board, their_output.number());
  channel_.send(wire::encode(spec_));
}

WorkerProcess::~WorkerProcess() {
  if (!gone()) kill(pid_, SIGKILL);
}

void WorkerProcess::assign(const Job& job) {
  if (ready_) tail_.clear();
  busy_ = true;
  channel_.send(wire::encode(job));
}

void WorkerProcess::tend() {
  int status = 0;
  if (!gone() && waitpid(pid_, &status, WNOHANG) == pid_) {
    fate_ = WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                                : strformat("exited with status {}", WEXITSTATUS(status));
  }
  if (!gone() && since_retired() > kTimeToCleanUp) kill(pid_, SIGKILL);
  read_output();
  channel_.flush();
  while (const auto message = channel_.receive()) {
    news.push_back(wire::decode<News>(*message));
    if (news.back().kind == News::Kind::ready) ready_ = true;
    if (news.back().kind == News::Kind::done) busy_ = false;
  }
  if (channel_.closed() && !hung_up_) hung_up_ = Clock::now();
}

std::string WorkerProcess::fate() const {
  const bool stuck = ending() && hung_up_ && Clock::now() - *hung_up_ > kTimeToBeReaped;
  return stuck ? "has died, but the kernel does not release it" : fate_;
}

void WorkerProcess::retire() {
  shutdown(channel_.descriptor(), SHUT_RDWR);
  retired_ = Clock::now();
}

void WorkerProcess::read_output() {
  // One block at a time: a flood must slow its writer down, not the watchdog.
  std::array<char, 65536> block;
  const auto got = read(output_.number(), block.data(), block.size());
  if (got <= 0) return;
  const std::string_view text(block.data(), static_cast<std::size_t>(got));
  tail_ += text;
  if (tail_.size() > kTailBytes) tail_.erase(0, tail_.size() - kTailBytes);
  if (echo_left_ == 0) return;
  (void)std::fwrite(text.data(), 1, text.size(), stderr);
  echo_left_ -= std::min(echo_left_, text.size());
  if (echo_left_ == 0)
    (void)std::fputs("\nnccl-scenarios: this worker's further output is dropped\n", stderr);
}

std::string WorkerProcess::log() const {
  const bool cut = tail_.size() == kTailBytes;
  return printable(cut ? tail_.substr(tail_.find('\n') + 1) : tail_);
}

}  // namespace scn
