#pragma once

#include <compare>
#include <cstdint>
#include <limits>

#include "scenarios/program/data_type.hpp"

namespace scn {

using CommId = std::uint16_t;     ///< index into Program::comms
using StreamId = std::uint8_t;    ///< index into Program::streams
using ThreadId = std::uint8_t;    ///< index into Program::threads
using ObjectId = std::uint16_t;   ///< index into Program::objects
using StepIndex = std::uint32_t;  ///< index into one rank's steps

inline constexpr CommId kWorld = 0;
inline constexpr CommId kNoComm = std::numeric_limits<CommId>::max();
inline constexpr StreamId kMainStream = 0;
inline constexpr StreamId kLegacyStream = 1;
inline constexpr ThreadId kMainThread = 0;
inline constexpr StepIndex kNoStep = std::numeric_limits<StepIndex>::max();

/// In the order of the table in operations.cpp, which says what each one does.
enum class Op : std::uint8_t {
  // clang-format off
  // NCCL's transfers
  all_reduce, all_gather, reduce_scatter, broadcast, reduce, all_to_all, gather, scatter, send, recv,
  // NCCL's one-sided calls
  put, signal, wait_signal,
  // NCCL's other calls
  group_start, group_end, comm_init, comm_split, comm_shrink, comm_poll, comm_register, comm_deregister,
  window_register, window_deregister, comm_revoke, comm_finalize, comm_destroy, comm_abort,
  // CUDA's calls
  stream_sync, device_sync, event_record, stream_wait, event_sync, copy_to_host, copy_to_device, copy_on_device,
  malloc, malloc_host, free, free_host, malloc_async, free_async, kernel, lazy_kernel, flag_wait, flag_set,
  capture_begin, capture_end, graph_launch, graph_destroy,
  // The program's own
  barrier, lock, unlock, sleep, warm_up, thread_start, thread_join, exit, timer_start, timer_stop,
  // Those that no scenario can write
  unknown_wait, outside_wait, finish,
  // clang-format on
};

enum class HostMemory : std::uint8_t { pageable, pinned };
constexpr auto enum_names(HostMemory /*tag*/) { return spellings("pageable", "pinned"); }

/// One call by one thread. Kept to 40 bytes: a program may hold millions.
struct Step {
  std::uint64_t count = 0;  ///< elements; nanoseconds for sleep, kernel and comm_poll
  /// Its line in Program::source, or its entry in the evidence behind Program::transcript. 0 for `finish`.
  std::uint32_t line = 0;
  /// The call that hands this step to NCCL or the GPU: itself, or a later group_end, comm_poll or
  /// graph_launch. kNoStep if none ever does. Set by link().
  StepIndex launched_by = kNoStep;
  StepIndex input = kNoStep;  ///< the step whose result this one reads, or that it replays. Set by link().
  std::int32_t peer = 0;      ///< peer or root, as a rank of `comm`
  CommId comm = kWorld;
  /// The event, flag, graph, lock, timer or helper thread; for a split or shrink, the new communicator.
  ObjectId object = 0;
  std::uint16_t payload = 0;  ///< steps with the same non-zero number get the same inputs
  Op op = Op::finish;
  DataType type = DataType::float32;
  Reduction reduction = Reduction::sum;
  HostMemory memory = HostMemory::pageable;
  StreamId stream = kMainStream;
  ThreadId thread = kMainThread;
  std::uint8_t offset = 0;  ///< elements by which the buffers are misaligned
  bool in_place : 1 = false;
  bool chained : 1 = false;     ///< input=previous; a copy_on_device that has it is the read of a kernel
  bool unverified : 1 = false;  ///< verify=no: runs on scratch buffers
  bool blocking : 1 = false;    ///< cudaMemcpy rather than cudaMemcpyAsync
  bool on_host : 1 = false;     ///< flag_set by the host
  bool aborting : 1 = false;    ///< comm_revoke, or comm_shrink with NCCL_SHRINK_ABORT
  bool captured : 1 = false;    ///< recorded into a graph: a host call with no GPU work. Set by link().
  bool replayed : 1 = false;  ///< run by the next graph_launch: GPU work with no host call. Added by link().
  bool first_signal : 1 = false;  ///< the rank's first one-sided call on its communicator. Set by link().

  [[nodiscard]] std::uint64_t bytes() const { return count * size_of(type); }
};
static_assert(sizeof(Step) == 40);

/// One step of one rank.
struct Call {
  int rank = 0;
  StepIndex step = kNoStep;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const Call&) const = default;
};

}  // namespace scn
