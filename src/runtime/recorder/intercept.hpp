#pragma once

#include <unordered_map>

#include "runtime/recorder/native_stacks.hpp"

namespace scn::recorder {

inline constexpr int kInProgress = 7;  ///< ncclInProgress

struct UniqueId {
  std::array<char, 128> bytes;
};

/// A communicator that the thread's present call, or its open group, makes.
struct NewComm {
  std::uint16_t index;
  const Word* slot;  ///< where NCCL writes its handle
  void* nccl;        ///< a function of the library that makes it
  Word parent;       ///< the parent's handle, if it has a parent
};

/// A kernel that the thread has launched.
struct alignas(32) KnownKernel {
  Word function = 0;
  Word caller = 0;  ///< of its latest launch
  std::uint16_t name = kNone;
};

/// What the recorder remembers of a thread between one call and the next.
struct alignas(64) ThreadState {
  recording::Thread* entry = nullptr;

  // A job's own code evicts the recorder's data from the caches between two launches. So these members keep
  // what most launches need in one cache line.
  std::uint64_t* last_look = nullptr;             ///< the time in the file's Stamp
  const Hook* hook = nullptr;                     ///< of the latest call
  StreamKey stream;                               ///< where the thread last queued work of its own
  OwnWork* own_work = nullptr;                    ///< of that stream
  std::uint16_t index = kNone;                    ///< of `entry`
  std::atomic<bool> made_call = false;            ///< Python::add_thread() explains it
  std::array<KnownKernel, 251> recent_kernels{};  ///< some of `kernels`, by a hash

  int group_depth = 0;
  Transfers group;
  /// The marks that follow a launch that has not returned, or that NCCL makes in the background.
  std::vector<Mark> marks_due;
  std::vector<NewComm> new_comms;
  std::pair<UniqueId, int> init_arguments{};  ///< the id and the rank of ncclCommInitRank
  std::uint64_t parts_before_call = 0;        ///< another thread may begin a split while this one polls
  std::optional<std::uint64_t> ending_capture;
  std::unordered_map<Word, std::uint16_t> kernels;  ///< those that the thread has launched, and their names
  NativeStacks native_stacks;
  PythonStacks python_stacks;
};

// What is done before and after the real function. They throw if recording cannot go on.
void before_nccl(const Invocation& call);
void after_nccl(const Invocation& call, int result);
void before_cuda(const Invocation& call);
void after_cuda(const Invocation& call, int result);
void before_barrier(const Invocation& call);

/// A short cut for the commonest call: the launch of a kernel that the thread has launched from that place
/// before, on the stream of its last work. If it is one, this counts it. It throws nothing.
bool repeat_launch(const Invocation& call);

/// The journal of this process, and the state of the calling thread. They are for before_nccl() and its like.
Journal& journal();
ThreadState& own_state();

/// Shows the thread as being in the call. Returns its record, for the caller to fill in.
Record& enter(const Invocation& call);

/// Shows the native callers of the thread's call, and stores nothing. That suits the many places in a job
/// that load a kernel once.
void show_callers(const Invocation& call);
/// Gives the thread's call its stack.
void note_stack(const Invocation& call);
/// Writes the thread's call to the ring, with its stack.
void add_host_wait(const Invocation& call);

/// Records the transfers as one launch, and queues the marks that precede it.
void begin_launch(Transfers& transfers);
/// Queues the marks that follow the launch, at the end of its call.
void end_launch();
/// Queues them at a later call, for a launch that NCCL made in the background.
void end_background_launch();

/// Records the communicators that the call makes, if it makes any.
void begin_comms(const Invocation& call);
/// Names the thread's new communicators, once their call or group has returned.
void end_comms(int result);
/// The communicator of a call that needs it to be ready.
/// Whatever NCCL did for it in the background has ended by then.
std::uint16_t ready_comm(const Invocation& call, Word handle);
/// Records the link that ncclCommGetUniqueId makes. recording::Comm explains links.
void add_link(const Invocation& call);

}  // namespace scn::recorder
