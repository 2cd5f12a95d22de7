#pragma once

#include <map>

#include "runtime/python/interpreter.hpp"
#include "scenarios/evidence/recording/sighting.hpp"

namespace scn::watch {

/// Reads the Python stacks of another process, again and again. That stops none of its threads.
class PythonProcess {
 public:
  explicit PythonProcess(int pid) : pid_(pid) {}

  /// It is empty if the process runs no Python. Throws std::system_error if the process has ended.
  /// `now` is on a clock of the caller's, which should stop while the job is suspended.
  recording::Sighting look(Duration now = {});
  /// The next look starts the threads' times anew.
  void forget() { earlier_.clear(); }

 private:
  struct Earlier {
    CallStack stack;
    Duration first_seen{};
    std::string activity;  ///< it changes when the thread begins another call
    Duration last_active{};
  };

  recording::Sighting read_threads(const python::Interpreter& interpreter) const;
  void add_times(recording::Sighting& sighting, Duration now);

  int pid_;
  std::optional<python::Interpreter> interpreter_;
  std::size_t looks_ = 0;
  std::map<python::Address, Earlier> earlier_;
};

/// The threads of the processes, as those of a rank's children. It leaves out a process that cannot be read.
std::vector<recording::Sighting::Thread> look_at_children(const std::vector<int>& children);

}  // namespace scn::watch
