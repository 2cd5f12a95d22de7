#pragma once

#include <span>
#include <string_view>

#include "scenarios/program/step.hpp"

namespace scn {

enum class Option : std::uint8_t {
  count,
  size,
  type,
  op,
  root,
  to,
  from,
  comm,
  stream,
  in_place,
  offset,
  input,
  payload,
  verify,
  memory,
  blocking,
  color,
  key,
  exclude,
  parent,
  abort,
  timeout,
  by
};
constexpr auto enum_names(Option /*tag*/) {
  return spellings("count", "size", "type", "op", "root", "to", "from", "comm", "stream", "in_place",
                   "offset", "input", "payload", "verify", "memory", "blocking", "color", "key", "exclude",
                   "parent", "abort", "timeout", "by");
}

/// What the bare word after an operation names.
enum class Subject : std::uint8_t { none, comm, new_comm, event, flag, graph, lock, timer, thread, duration };

enum class Family : std::uint8_t {
  collective,  ///< GPU work matched across a communicator
  p2p,         ///< GPU work matched with one peer
  one_sided,   ///< GPU work that writes to a peer, or waits for such a write
  nccl_host,   ///< any other NCCL call
  gpu_work,    ///< a CUDA call that queues something on a stream
  cuda_host,   ///< any other CUDA call
  host,        ///< neither library
};

struct Operation {
  Op op;
  std::string_view name;
  std::string_view api;  ///< the call that it makes; also accepted as its spelling
  Family family;
  Subject subject;
  std::uint32_t options;  ///< a bit per Option
  int since_nccl;         ///< version code, or 0
  std::string_view help;

  [[nodiscard]] bool takes(Option option) const {
    return (options >> static_cast<unsigned>(option) & 1U) != 0;
  }
};

/// The one table that drives the parser, the printer, the help and the export.
extern const std::span<const Operation> kAllOperations;
inline std::span<const Operation> operations() { return kAllOperations; }
inline const Operation& operation(Op op) { return operations()[static_cast<std::size_t>(op)]; }
inline std::string_view name_of(Op op) { return operation(op).name; }

/// Ignores case, underscores and hyphens, and takes API names.
const Operation* find_operation(std::string_view word);

std::string_view option_help(Option option);

// A switch over Op has no `default:`, so that the compiler lists each place that a new step must be added to.
// These three stand for runs of labels: write `case SCN_ANY_TRANSFER:`.
// clang-format off
#define SCN_ANY_TRANSFER Op::all_reduce: case Op::all_gather: case Op::reduce_scatter: case Op::broadcast: \
  case Op::reduce: case Op::all_to_all: case Op::gather: case Op::scatter: case Op::send: case Op::recv
#define SCN_ANY_ONE_SIDED Op::put: case Op::signal: case Op::wait_signal
#define SCN_ANY_NON_TRANSFER Op::group_start: case Op::group_end: case Op::comm_init: case Op::comm_split: \
  case Op::comm_shrink: case Op::comm_poll: case Op::comm_register: case Op::comm_finalize: case Op::comm_destroy: \
  case Op::comm_abort: case Op::stream_sync: case Op::device_sync: case Op::event_record: case Op::stream_wait: \
  case Op::event_sync: case Op::copy_to_host: case Op::copy_to_device: case Op::copy_on_device: case Op::malloc: \
  case Op::malloc_host: case Op::free: case Op::free_host: case Op::malloc_async: case Op::free_async: \
  case Op::kernel: case Op::lazy_kernel: case Op::flag_wait: case Op::flag_set: case Op::capture_begin: \
  case Op::capture_end: case Op::graph_launch: case Op::graph_destroy: case Op::barrier: case Op::sleep: \
  case Op::warm_up: case Op::thread_start: case Op::thread_join: case Op::exit: case Op::timer_start: \
  case Op::timer_stop: case Op::lock: case Op::unlock: case Op::comm_deregister: case Op::window_register: \
  case Op::window_deregister: case Op::comm_revoke: case SCN_ANY_ONE_SIDED: case Op::finish: \
  case Op::unknown_wait: case Op::outside_wait
// clang-format on

/// Whether a scenario can have the step. The others are added by link(), or by a reader of evidence.
inline bool is_in_language(Op op) { return op < Op::unknown_wait; }
inline bool is_collective(Op op) { return operation(op).family == Family::collective; }
inline bool is_p2p(Op op) { return operation(op).family == Family::p2p; }
inline bool is_transfer(Op op) { return is_collective(op) || is_p2p(op); }
inline bool is_one_sided(Op op) { return operation(op).family == Family::one_sided; }
inline bool has_peer(Op op) { return is_p2p(op) || is_one_sided(op); }
/// NCCL makes these collectives of sends and receives, so they can meet plain ones.
inline bool is_made_of_p2p(Op op) { return op == Op::all_to_all || op == Op::gather || op == Op::scatter; }
inline bool uses_peer_queues(Op op) { return is_p2p(op) || is_made_of_p2p(op); }
inline bool is_copy(Op op) {
  return op == Op::copy_to_host || op == Op::copy_to_device || op == Op::copy_on_device;
}
inline bool has_buffers(Op op) { return is_transfer(op) || is_copy(op) || is_one_sided(op); }
inline bool reduces(Op op) { return operation(op).takes(Option::op); }
inline bool has_root(Op op) { return operation(op).takes(Option::root); }
inline bool creates_comm(Op op) {
  return op == Op::comm_init || op == Op::comm_split || op == Op::comm_shrink;
}
inline bool releases_comm(Op op) { return op == Op::comm_destroy || op == Op::comm_abort; }
inline bool closes_comm(Op op) { return op == Op::comm_finalize || releases_comm(op); }
inline bool deregisters(Op op) { return op == Op::comm_deregister || op == Op::window_deregister; }
/// The two calls that another thread may make on a communicator that is in use.
inline bool stops_work(Op op) { return op == Op::comm_abort || op == Op::comm_revoke; }
inline bool aborts(const Step& step) { return step.op == Op::comm_abort || step.aborting; }
inline bool meets_on_host(Op op) { return op == Op::barrier || op == Op::warm_up; }
inline bool meets_all_ranks(const Step& step) { return meets_on_host(step.op) && step.comm == kWorld; }
inline bool is_barrier_of_some(const Step& step) { return step.op == Op::barrier && step.comm != kWorld; }
inline bool is_read_by_kernel(const Step& step) { return step.op == Op::copy_on_device && step.chained; }
/// A barrier only borrows the members of its communicator.
inline bool uses_comm(Op op) { return operation(op).takes(Option::comm) && op != Op::barrier; }

/// Whether the step occupies its stream.
inline bool runs_on_stream(const Step& step) {
  if (step.captured || step.on_host) return false;
  return is_transfer(step.op) || is_one_sided(step.op) || operation(step.op).family == Family::gpu_work;
}

/// Elements that a call with buffers reads and writes on the member numbered `rank` of `ranks`.
struct BufferShape {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  bool has_output = false;
};
BufferShape buffer_shape(const Step& step, int rank, int ranks);

}  // namespace scn
