#include "runtime/supervisor/pool/worker_process.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>

#include "runtime/backend/traits.hpp"
#include "runtime/process/signals.hpp"
#include "runtime/process/spawn.hpp"
#include "runtime/supervisor/placement/placement.hpp"
#include "runtime/supervisor/pool/preloads.hpp"

namespace scn {
namespace {

constexpr std::size_t kTailBytes = 4096;
constexpr std::size_t kEchoBytes = 16U << 20U;
constexpr std::chrono::milliseconds kTimeToCleanUp(250);
constexpr std::chrono::seconds kTimeToBeReaped(4);

}  // namespace

Environment user_environment(BackendKind backend) {
  Environment variables = own_environment();
  std::erase_if(variables, [&](const auto& entry) {
    return std::ranges::none_of(traits_of(backend).variable_prefixes,
                                [&](std::string_view prefix) { return entry.first.starts_with(prefix); });
  });
  variables.erase("NCCL_SCENARIOS_NODE");  // it is a name and no setting
  return variables;
}

WorkerProcess::WorkerProcess(WorkerSpec spec, int table) : spec_(std::move(spec)) {
  auto [our_socket, their_socket] = make_socket_pair(SOCK_STREAM);
  socket_ = MessageSocket(std::move(our_socket));
  Descriptor their_output;
  std::tie(output_, their_output) = make_pipe();
  checked(fcntl(output_.number(), F_SETFL, O_NONBLOCK), "fcntl");
  // Whoever turns on NCCL's log wants to read it.
  if (std::getenv("NCCL_DEBUG") != nullptr) echo_left_ = kEchoBytes;
  (void)std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, the kernel would keep a crash's cause to itself
  Environment variables = spec_.environment;
  variables.merge(queue_settings(spec_.queues));
  if (!spec_.options.nccl_path.empty()) variables.merge(without_preloaded_nccl());
  // A value of 0 or 1 would override every scenario's choice. NCCL ignores any other.
  if (std::getenv("NCCL_COMM_BLOCKING") != nullptr) variables.emplace("NCCL_COMM_BLOCKING", "-1");
  pid_ = spawn("/proc/self/exe", {"nccl-scenarios", "worker"},
               {{STDOUT_FILENO, their_output.number()},
                {STDERR_FILENO, their_output.number()},
                {kSocketDescriptor, their_socket.number()},
                {kTableDescriptor, table}},
               variables);
  socket_.send(wire::encode(spec_));
}

WorkerProcess::~WorkerProcess() {
  if (!gone()) kill(pid_, SIGKILL);
}

void WorkerProcess::assign(const Assignment& assignment) {
  if (ready_) tail_.clear();
  busy_ = true;
  socket_.send(wire::encode(assignment));
}

void WorkerProcess::update() {
  int status = 0;
  if (!gone() && waitpid(pid_, &status, WNOHANG) == pid_) {
    fatal_signal_ = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    fate_ = WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                                : strformat("exited with status {}", WEXITSTATUS(status));
  }
  if (!gone() && since_retired() > kTimeToCleanUp) kill(pid_, SIGKILL);
  read_output();
  socket_.flush();
  while (const auto message = socket_.receive()) {
    messages.push_back(wire::decode<WorkerMessage>(*message));
    if (messages.back().kind == WorkerMessage::Kind::ready) ready_ = true;
    if (messages.back().kind == WorkerMessage::Kind::done) busy_ = false;
  }
  if (socket_.closed() && !hung_up_) hung_up_ = Clock::now();
}

std::string WorkerProcess::fate() const {
  const bool stuck = ending() && hung_up_ && Clock::now() - *hung_up_ > kTimeToBeReaped;
  return stuck ? "has died, but the kernel does not release it" : fate_;
}

void WorkerProcess::retire() {
  shutdown(socket_.descriptor(), SHUT_RDWR);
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
