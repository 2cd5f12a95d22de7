#include "runtime/recorder/intercept.hpp"

#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <utility>

namespace scn::recorder {
namespace {

using State = recording::Thread::State;

// None of these has a destructor, since a job makes calls while it exits.
constinit std::atomic<Journal*> the_journal = nullptr;
constinit std::atomic<bool> stopped = false;
constinit pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
constinit pthread_key_t thread_end = 0;
constinit thread_local ThreadState* state_of_thread = nullptr;
/// NCCL calls itself and CUDA. Only the outermost call is the job's.
constinit thread_local bool inside_call = false;

/// A child gets a file of its own if it makes a call. Threads that it lacks may have held the parent's locks.
void forget_parent() {
  the_journal = nullptr;
  opening = PTHREAD_MUTEX_INITIALIZER;
  state_of_thread = nullptr;
  pthread_setspecific(thread_end, nullptr);
}

void end_thread(void* state) {
  static_cast<ThreadState*>(state)->entry->state = State::ended;
  delete static_cast<ThreadState*>(state);
  state_of_thread = nullptr;
}

/// A launch is stamped with the time of `watch`'s last look. Reading the clock would be a large part of its
/// cost.
std::uint64_t time_of(const Invocation& call) {
  const std::uint64_t last_look = std::atomic_ref(journal().header().stamp.time);
  return call.hook.kind == CallKind::own_work && last_look != 0 ? last_look : time_now();
}

/// Returns whether it ran to its end.
template <class Work>
bool guarded(Work work) {
  const int job_errno = errno;
  try {
    if (!stopped) work();
  } catch (const std::exception& error) {
    stop_recording(error.what());
  }
  errno = job_errno;
  return !stopped;
}

}  // namespace

Journal& journal() {
  if (Journal* const open = the_journal) return *open;
  pthread_mutex_lock(&opening);
  const std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t*)> unlock(&opening, pthread_mutex_unlock);
  if (the_journal != nullptr) return *the_journal;
  static constinit bool registered = false;
  if (!std::exchange(registered, true) && (pthread_key_create(&thread_end, end_thread) != 0 ||
                                           pthread_atfork(nullptr, nullptr, forget_parent) != 0))
    throw std::runtime_error("it cannot follow the process's threads");
  const char* const folder = getenv(recording::kFolderVariable);
  if (folder == nullptr) throw std::runtime_error(std::string(recording::kFolderVariable) + " is not set");
  return *(the_journal = new Journal(folder));
}

ThreadState& own_state() {
  if (state_of_thread == nullptr) {
    state_of_thread = new ThreadState{&journal().add_thread()};
    pthread_setspecific(thread_end, state_of_thread);
  }
  return *state_of_thread;
}

void stop_recording(const char* reason) noexcept {
  if (stopped.exchange(true)) return;
  if (Journal* const open = the_journal) copy_text(open->header().stopped, reason);
  dprintf(STDERR_FILENO, "nccl-scenarios: the recorder stops in process %d, and the job goes on: %s\n",
          getpid(), reason);
}

Record& enter(const Invocation& call) {
  ThreadState& state = own_state();
  recording::Thread& thread = *state.entry;
  if (call.caller != thread.call.caller) journal().note_module(call.caller);
  if (std::exchange(state.hook, &call.hook) != &call.hook) copy_text(thread.function, call.hook.name);
  thread.call = {.time = time_of(call), .caller = call.caller, .kind = call.hook.kind};
  thread.records = 0;
  thread.frames[0] = call.caller;
  thread.frames[1] = 0;
  return thread.call;
}

void note_stack() {
  struct Walk {
    recording::Thread& thread;
    std::size_t found = 0;
  } walk{*own_state().entry};
  const auto step = [](_Unwind_Context* context, void* data) {
    auto& [thread, found] = *static_cast<Walk*>(data);
    const Word address = _Unwind_GetIP(context);
    // The frames before the caller's are the recorder's.
    if (found > 0 || address == thread.call.caller) thread.frames[found++] = address;
    return found == thread.frames.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &walk);
  if (walk.found > 0 && walk.found < walk.thread.frames.size()) walk.thread.frames[walk.found] = 0;
  for (const Word address : std::span(walk.thread.frames).first(walk.found)) journal().note_module(address);
}

void begin_launch(Transfers& transfers) {
  ThreadState& state = own_state();
  const std::vector<Mark> marks = journal().add_launch(transfers, *state.entry);
  // A mark may block like any launch, and the thread must then show as being in the call.
  std::atomic_ref(state.entry->state).store(State::in_call, std::memory_order_release);
  end_launch();
  for (const Mark& mark : marks) queue_mark(mark.stream, mark.address, mark.value - 1);
  state.marks_due = marks;
}

void end_launch() {
  for (const Mark& mark : std::exchange(own_state().marks_due, {}))
    queue_mark(mark.stream, mark.address, mark.value);
}

int intercept(const Invocation& call) {
  // A thread that has not used a GPU is no rank's.
  const bool barrier = call.hook.kind == CallKind::host_barrier;
  if (inside_call || stopped || (barrier && state_of_thread == nullptr))
    return call_with(call.real, call.words);
  inside_call = true;
  const std::unique_ptr<bool, void (*)(bool*)> leave(&inside_call, [](bool* flag) { *flag = false; });
  const bool nccl = recording::is_nccl(call.hook.kind);
  // A poll is no call to be in: the thread is in its own loop.
  const bool shown = call.hook.action != Action::poll;
  const bool entered = guarded([&] {
    nccl ? before_nccl(call) : barrier ? before_barrier(call) : before_cuda(call);
    if (shown) std::atomic_ref(own_state().entry->state).store(State::in_call, std::memory_order_release);
  });
  const int result = call_with(call.real, call.words);
  if (!entered) return result;
  guarded([&] {
    nccl ? after_nccl(call, result) : after_cuda(call, result);
    if (shown)
      std::atomic_ref(own_state().entry->state).store(State::between_calls, std::memory_order_release);
  });
  return result;
}

}  // namespace scn::recorder
