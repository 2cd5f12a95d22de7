#pragma once

#include "runtime/watch/processes.hpp"
#include "runtime/watch/python_process.hpp"

namespace scn::watch {

/// Keeps the sighting of one process current while that process stands still.
class StackWatch {
 public:
  StackWatch(int pid, Duration timeout) : pid_(pid), timeout_(timeout), python_(pid) {}

  /// Looks if that is due, for a process that has made no progress for `quiet`. Returns whether it did.
  bool follow(Duration quiet);
  /// Looks now, and at the process's children too.
  void look_at_all(const ProcessTree& tree);
  /// Whether the children's stacks are due. They take longer to read, and matter only near the timeout.
  [[nodiscard]] bool needs_children(Duration quiet) const {
    return quiet >= std::max(next_children_, timeout_ / 2);
  }
  /// The process has gone on.
  void forget();

  [[nodiscard]] recording::Sighting sighting() const;

 private:
  void look();

  int pid_;
  Duration timeout_;
  PythonProcess python_;
  recording::Sighting own_;
  std::vector<recording::Sighting::Thread> children_;
  Duration quiet_{};  ///< at the last call of follow(); the next two are such values too
  Duration next_look_{};
  Duration next_children_{};
};

}  // namespace scn::watch
