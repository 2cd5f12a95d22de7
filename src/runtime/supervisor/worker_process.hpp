#pragma once

#include <chrono>

#include "runtime/worker/channel.hpp"
#include "runtime/worker/messages.hpp"

namespace scn {

using Clock = std::chrono::steady_clock;

/// The NCCL_* and CUDA_* variables of this process.
Environment user_environment();

/// A child that runs the hidden worker command. Nothing here waits for it.
class WorkerProcess {
 public:
  WorkerProcess(WorkerSpec spec, int board);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  void assign(const Job& job);
  /// Takes in its news and its output, and notices its end. A retired one that lingers is killed.
  void tend();
  /// Hangs up, which tells its monitor to clean up and exit.
  void retire();

  [[nodiscard]] const WorkerSpec& spec() const { return spec_; }
  [[nodiscard]] int pid() const { return pid_; }
  /// Readable when there is news; -1 once there can be none.
  [[nodiscard]] int descriptor() const { return channel_.closed() ? -1 : channel_.descriptor(); }
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] bool busy() const { return busy_; }
  /// It has hung up by itself, but the kernel has yet to say why.
  [[nodiscard]] bool ending() const { return channel_.closed() && !gone(); }
  [[nodiscard]] bool gone() const { return !fate_.empty(); }
  /// "was killed by SIGSEGV"; empty while it lives.
  [[nodiscard]] std::string fate() const;
  [[nodiscard]] Duration since_retired() const { return Clock::now() - retired_.value_or(Clock::now()); }
  /// The last of what it wrote since its job began.
  [[nodiscard]] std::string log() const;

  std::vector<News> news;  ///< for the owner to take

 private:
  void read_output();

  WorkerSpec spec_;
  int pid_ = 0;
  Channel channel_;
  Descriptor output_;
  std::string tail_;
  std::size_t echo_left_ = 0;
  bool ready_ = false;
  bool busy_ = false;
  std::string fate_;
  std::optional<Clock::time_point> retired_;
  std::optional<Clock::time_point> hung_up_;
};

}  // namespace scn
