#pragma once

#include <chrono>
#include <optional>

#include "runtime/process/descriptor.hpp"

// How a process has ended. Only its parent could wait for it, and that is the job's launcher.
namespace scn::watch {

class ExitWatch {
 public:
  explicit ExitWatch(int pid);

  /// For a process that is ending or has ended, a status as waitpid gives it. Before Linux 6.15, only a
  /// failure is known, and only until the parent has collected it.
  [[nodiscard]] std::optional<int> status() const;

 private:
  int pid_;
  Descriptor process_;
};

/// Counts the processes that the kernel kills for lack of memory, in a cgroup or on the whole node.
class MemoryKills {
 public:
  MemoryKills();

  /// Call it often. It forgets a kill after a few seconds.
  void follow();
  /// Whether there has lately been a kill that no earlier call has claimed.
  bool claim();

 private:
  void count();

  std::uint64_t total_;
  std::uint64_t unclaimed_ = 0;
  std::chrono::steady_clock::time_point counted_;
  std::chrono::steady_clock::time_point last_kill_;
};

}  // namespace scn::watch
