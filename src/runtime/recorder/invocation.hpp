#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "scenarios/evidence/recording/format.hpp"

// The recorder is a library that `watch` preloads into a job. It stands between the job and the functions of
// NCCL and the CUDA driver that hooks.hpp lists, and notes their calls in a mapped file.
//
//   interpose.cpp   gets the calls: by exported symbols, by dlsym and by cuGetProcAddress
//   nccl_calls.cpp, cuda_calls.cpp   say what each call means, and queue the marks
//   new_comms.cpp   does so for the calls that make communicators
//   barriers.cpp    does so for the barriers of pthreads and MPI
//   handles.cpp     tells which communicator a handle stands for
//   journal.cpp     keeps the file
//
// It must never harm the job. It waits for nothing on the GPU, and holds no lock while it calls NCCL or CUDA.
namespace scn::recorder {

using recording::CallKind;
using Word = std::uintptr_t;

/// A call's arguments, passed on unread. One name has several signatures across CUDA's versions, and none has
/// a floating-point argument. So the recorder passes on more words than any of them takes, which the calling
/// conventions of x86-64 and AArch64 allow. The most are those of ncclCommInitRank, whose id is 16 words.
using Words = std::array<Word, 22>;

/// What the recorder does about a function, beyond showing that a thread is in it.
enum class Action : std::uint8_t {
  // clang-format off
  none, may_block,
  transfer, group_start, group_end, group_simulate, init_rank, init_scalable, init_all,
  id_for_growth, grow, split, shrink, window, one_sided, poll, close,
  get_proc_address, launch, launch_ex, own_work, copy, event_record, stream_wait, event_sync, stream_sync,
  stream_destroy, capture_end, instantiate, exec_update, graph_launch, graph_destroy,
  thread_barrier, mpi_barrier,
  // clang-format on
};

struct Hook {
  std::string_view name;  ///< without a suffix such as _v2 or _ptsz
  Action action;
  CallKind kind;
  /// Which argument is the stream, or for a transfer the count; -1 if it has neither.
  int argument = -1;
};

/// Calls a function with the words as its arguments.
inline int call_with(void* function, const Words& words) {
  return std::apply(
      [function](auto... word) { return reinterpret_cast<int (*)(decltype(word)...)>(function)(word...); },
      words);
}

/// One call of the job's.
struct Invocation {
  const Hook& hook;
  void* real;       ///< the function that the job would have called
  bool per_thread;  ///< stream 0 means the per-thread stream, and not the legacy one
  Word caller;
  const Words& words;

  template <class Type = Word>
  [[nodiscard]] Type argument(int index) const {
    if constexpr (std::is_pointer_v<Type>) {
      return reinterpret_cast<Type>(words[index]);  // NOLINT(performance-no-int-to-ptr)
    } else {
      return static_cast<Type>(words[index]);
    }
  }
};

/// Records the call, makes it, and returns its result.
int intercept(const Invocation& call);

// What intercept() does before and after the real function. They throw if recording cannot go on.
void before_nccl(const Invocation& call);
void after_nccl(const Invocation& call, int result);
void before_cuda(const Invocation& call);
void after_cuda(const Invocation& call, int result);
void before_barrier(const Invocation& call);

/// The C library's dlsym, which the recorder's own hides.
void* find_symbol(void* library, const char* name);

/// A symbol as the program or library that holds `address` would find it among its own dependencies.
void* find_symbol_beside(const void* address, const char* name);

}  // namespace scn::recorder
