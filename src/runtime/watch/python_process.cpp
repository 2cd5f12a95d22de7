#include "runtime/watch/python_process.hpp"

#include <bit>
#include <system_error>

#include "runtime/watch/processes.hpp"
#include "runtime/watch/python_symbols.hpp"
#include "scenarios/frames/frameworks.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

using recording::Sighting;

/// How often the kernel has switched to the thread. It is empty if that is not known.
std::string switches_of(int pid, int thread) {
  const std::string status = read_process_file(pid, strformat("task/{}/status", thread)).value_or("");
  return status.substr(std::min(status.find("voluntary_ctxt_switches"), status.size()));
}

std::string threads_of(int pid) {
  std::string ids;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(strformat("/proc/{}/task", pid), ignored))
    ids += entry.path().filename().native() + ' ';
  return ids;
}

/// A running thread changes its frames under the reader, so a read that fails its checks is tried again.
template <class Read>
auto with_retries(int pid, python::ProcessMemory& memory, Read read) {
  constexpr int kMostTries = 4;
  for (int tries = 1;; ++tries) {
    try {
      return read();
    } catch (const python::Unreadable&) {
      if (tries == kMostTries) throw;
      memory = python::ProcessMemory(pid);
    }
  }
}

}  // namespace

Sighting PythonProcess::read_threads(const python::Interpreter& interpreter) const {
  python::ProcessMemory memory(pid_);
  Sighting sighting;
  for (const python::Address state :
       with_retries(pid_, memory, [&] { return interpreter.threads(memory); })) {
    constexpr std::size_t kMostThreads = 256;
    if (sighting.threads.size() == kMostThreads) break;
    const bool is_main = sighting.threads.empty();
    Sighting::Thread& thread = sighting.threads.emplace_back(Sighting::Thread{.python_state = state});
    try {
      with_retries(pid_, memory, [&] {
        thread.id = interpreter.id_of(memory, state);
        if (is_main && thread.id == 0) thread.id = pid_;
        thread.stack = interpreter.stack_of(memory, state);
        python::Handled handled = interpreter.handled_by(memory, state).value_or(python::Handled());
        thread.exception = std::move(handled.type);
        thread.raised_at = std::move(handled.raised_at);
      });
    } catch (const python::Unreadable& error) {
      if (is_main && thread.stack.empty()) sighting.failure = error.what();
    }
  }
  return sighting;
}

void PythonProcess::add_times(Sighting& sighting, Duration now) {
  const bool has_meeting = std::ranges::any_of(sighting.threads, &Sighting::Thread::is_in_meeting);
  std::map<python::Address, Earlier> present;
  for (Sighting::Thread& thread : sighting.threads) {
    Earlier& known = present[thread.python_state] = std::move(earlier_[thread.python_state]);
    if (known.stack != thread.stack || thread.stack.empty()) known = {thread.stack, now};
    // A thread sleeps through a barrier. It may poll for a new group, but each group that is made brings
    // threads.
    const std::string activity = !has_meeting ? ""
                                 : host_wait_of(thread.stack) == HostWait::new_group
                                     ? threads_of(pid_)
                                     : switches_of(pid_, thread.id);
    if (std::exchange(known.activity, activity) != activity || activity.empty()) known.last_active = now;
    thread.unchanged = now - known.first_seen;
    thread.in_one_call = now - known.last_active;
  }
  earlier_ = std::move(present);
}

Sighting PythonProcess::look(Duration now) try {
  // A process may load Python late, but most that have none never will.
  if (!interpreter_ && std::has_single_bit(++looks_)) {
    python::ProcessMemory memory(pid_);
    if (const std::optional<python::Symbols> symbols = find_python(pid_)) {
      looks_ = 0;
      interpreter_.emplace(*symbols, memory);
    }
  }
  if (!interpreter_) return {};
  Sighting sighting = read_threads(*interpreter_);
  add_times(sighting, now);
  return sighting;
} catch (const python::Unreadable& error) {
  interpreter_.reset();  // the process may have become another program
  return {.failure = error.what()};
} catch (const std::system_error& error) {
  if (error.code() == std::errc::no_such_process) throw;
  return {.failure =
              strformat("the system does not let `watch` read its memory ({})", error.code().message())};
}

std::vector<Sighting::Thread> look_at_children(const std::vector<int>& children) {
  constexpr std::size_t kMostChildren = 128;
  std::vector<Sighting::Thread> threads;
  for (const int child : std::span(children).first(std::min(children.size(), kMostChildren))) {
    try {
      for (Sighting::Thread& thread : PythonProcess(child).look().threads) {
        thread.child = child;
        thread.stack = without_inherited_frames(std::move(thread.stack));
        threads.push_back(std::move(thread));
      }
    } catch (const std::system_error&) {
      continue;  // it has ended
    }
  }
  return threads;
}

}  // namespace scn::watch
