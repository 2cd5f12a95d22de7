#pragma once

#include "runtime/process/descriptor.hpp"

namespace scn::watch {

/// The terminal of a shell that has started `watch` as a job of its own.
///
/// Alone, the command would lead that job's process group, and making a group of its own would change
/// nothing. Under `watch` it does leave the group, as `timeout` does, and would lose the terminal. So it is
/// lent to it.
class Terminal {
 public:
  /// SIGTTOU must be blocked.
  explicit Terminal(int job);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  /// False if there is no terminal, or we do not lead our group.
  explicit operator bool() const { return static_cast<bool>(terminal_); }
  /// Whether the shell has given the terminal to us.
  [[nodiscard]] bool is_in_foreground() const;
  /// Call it often, since nothing tells when the job changes its group.
  void follow_job() const;

 private:
  int job_;
  Descriptor terminal_;
};

}  // namespace scn::watch
