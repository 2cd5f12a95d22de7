#pragma once

#include <chrono>

#include "runtime/worker/message_socket.hpp"
#include "runtime/worker/messages.hpp"

namespace scn {

using Clock = std::chrono::steady_clock;

/// The NCCL_* and CUDA_* variables of this process.
Environment user_environment(BackendKind backend);

/// The supervisor's handle on one worker: a child process that runs the hidden `worker` command. No method
/// waits for the child, and the destructor kills it.
class WorkerProcess {
 public:
  WorkerProcess(WorkerSpec spec, int table);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  void assign(const Assignment& assignment);
  /// Takes in its messages and its output, and notices its end. A retired one that lingers is killed.
  void update();
  /// Hangs up, which tells its monitor to clean up and exit.
  void retire();

  [[nodiscard]] const WorkerSpec& spec() const { return spec_; }
  [[nodiscard]] int pid() const { return pid_; }
  /// Readable when there is messages; -1 once there can be none.
  [[nodiscard]] int descriptor() const { return socket_.closed() ? -1 : socket_.descriptor(); }
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool busy() const { return busy_; }
  /// It has hung up by itself, but the kernel has yet to say why.
  [[nodiscard]] bool ending() const { return socket_.closed() && !gone(); }
  [[nodiscard]] bool gone() const { return !fate_.empty(); }
  /// "was killed by SIGSEGV"; empty while it lives.
  [[nodiscard]] std::string fate() const;
  [[nodiscard]] int fatal_signal() const { return fatal_signal_; }
  [[nodiscard]] Duration since_retired() const { return Clock::now() - retired_.value_or(Clock::now()); }
  /// The last of what it wrote since its assignment began.
  [[nodiscard]] std::string log() const;

  std::vector<WorkerMessage> messages;  ///< received, and not yet taken by the pool

 private:
  void read_output();

  WorkerSpec spec_;
  int pid_ = 0;
  MessageSocket socket_;
  Descriptor output_;
  std::string tail_;
  std::size_t echo_left_ = 0;
  bool ready_ = false;
  bool busy_ = false;
  std::string fate_;
  int fatal_signal_ = 0;
  std::optional<Clock::time_point> retired_;
  std::optional<Clock::time_point> hung_up_;
};

}  // namespace scn
