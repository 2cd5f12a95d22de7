#pragma once

#include <chrono>
#include <map>

#include "runtime/python/interpreter.hpp"
#include "scenarios/evidence/recording/sighting.hpp"

namespace scn::watch {

/// Reads the Python stacks of another process, again and again. That stops none of its threads.
class PythonProcess {
 public:
  explicit PythonProcess(int pid) : pid_(pid) {}

  /// It is empty if the process runs no Python. Throws std::system_error if the process has ended.
  recording::Sighting look();

 private:
  using Clock = std::chrono::steady_clock;
  struct Earlier {
    CallStack stack;
    Clock::time_point first_seen;
    std::string switches;  ///< how often the kernel had switched to the thread
    Clock::time_point last_ran;
  };

  recording::Sighting read_threads(const python::Interpreter& interpreter) const;
  void add_times(recording::Sighting& sighting);

  int pid_;
  std::optional<python::Interpreter> interpreter_;
  std::size_t looks_ = 0;
  std::map<python::Address, Earlier> earlier_;
};

/// The threads of the processes, as those of a rank's children. It leaves out a process that cannot be read.
std::vector<recording::Sighting::Thread> look_at_children(const std::vector<int>& children);

}  // namespace scn::watch
