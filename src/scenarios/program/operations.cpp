#include "scenarios/program/operations.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace scn {
namespace {

template <class... Options>
constexpr std::uint32_t with(Options... options) {
  return (0U | ... | (1U << static_cast<unsigned>(options)));
}

using O = Option;
using F = Family;
using S = Subject;
constexpr auto kSized = with(O::count, O::size, O::type);
constexpr auto kTransfer = kSized | with(O::comm, O::stream, O::offset, O::payload, O::verify);
constexpr auto kReducing = kTransfer | with(O::op, O::in_place);
constexpr auto kMoving = kTransfer | with(O::input, O::in_place);
constexpr auto kSignal = with(O::comm, O::stream);
constexpr auto kCopy = with(O::stream, O::blocking);
constexpr auto kComm = with(O::comm);
constexpr auto kStream = with(O::stream);

// clang-format off
constexpr std::array kOperations = std::to_array<Operation>({
  {Op::all_reduce, "all_reduce", "ncclAllReduce", F::collective, S::none, kReducing, 0,
   "Reduces every rank's elements; every rank gets the result."},
  {Op::all_gather, "all_gather", "ncclAllGather", F::collective, S::none, kMoving, 0,
   "Every rank gets every rank's elements, in rank order."},
  {Op::reduce_scatter, "reduce_scatter", "ncclReduceScatter", F::collective, S::none, kReducing, 0,
   "Reduces count x ranks elements; each rank gets its own block."},
  {Op::broadcast, "broadcast", "ncclBroadcast", F::collective, S::none, kMoving | with(O::root), 0,
   "Every rank gets the root's elements."},
  {Op::reduce, "reduce", "ncclReduce", F::collective, S::none, kReducing | with(O::root), 0,
   "Reduces every rank's elements; the root gets the result."},
  {Op::all_to_all, "all_to_all", "ncclAlltoAll", F::collective, S::none, kTransfer | with(O::input), 22803,
   "Every rank sends a block of count elements to every rank."},
  {Op::gather, "gather", "ncclGather", F::collective, S::none, kMoving | with(O::root), 22803,
   "The root gets every rank's elements, in rank order."},
  {Op::scatter, "scatter", "ncclScatter", F::collective, S::none, kMoving | with(O::root), 22803,
   "Each rank gets its block of the root's count x ranks elements."},
  {Op::send, "send", "ncclSend", F::p2p, S::none, kTransfer | with(O::to, O::input), 0,
   "Sends to a peer. Sends and receives pair up in order; there are no tags."},
  {Op::recv, "recv", "ncclRecv", F::p2p, S::none, kTransfer | with(O::from), 0,
   "Receives from a peer."},
  {Op::put, "put", "ncclPutSignal", F::one_sided, S::none, kSignal | kSized | with(O::to), 22902,
   "Writes to a peer's window, and then signals it. The peer's wait_signal says where the data goes."},
  {Op::signal, "signal", "ncclSignal", F::one_sided, S::none, kSignal | with(O::to), 22902,
   "Signals a peer, with no data."},
  {Op::wait_signal, "wait_signal", "ncclWaitSignal", F::one_sided, S::none, kSignal | kSized | with(O::from), 22902,
   "Holds the stream until the peer's next put or signal. For a put, it gives the size."},
  {Op::group_start, "group_start", "ncclGroupStart", F::nccl_host, S::none, 0, 0,
   "Opens a group. Groups nest."},
  {Op::group_end, "group_end", "ncclGroupEnd", F::nccl_host, S::none, 0, 0,
   "Closes a group. The outermost one connects and launches everything inside."},
  {Op::comm_init, "comm_init", "ncclCommInitRank", F::nccl_host, S::comm, with(O::comm, O::parent), 0,
   "Initialises a communicator declared with init=manual, or any declared one again after its destroy or abort."},
  {Op::comm_split, "comm_split", "ncclCommSplit", F::nccl_host, S::new_comm, with(O::comm, O::color, O::key), 21801,
   "Splits a communicator. NAME is then the caller's own part."},
  {Op::comm_shrink, "comm_shrink", "ncclCommShrink", F::nccl_host, S::new_comm, with(O::comm, O::exclude, O::abort), 22703,
   "Makes a communicator without the excluded ranks. Only the others call it."},
  {Op::comm_poll, "comm_poll", "ncclCommGetAsyncError", F::nccl_host, S::comm, with(O::comm, O::timeout), 0,
   "Polls a non-blocking communicator until its last call is no longer in progress."},
  {Op::comm_register, "comm_register", "ncclCommRegister", F::nccl_host, S::comm, kComm, 21901,
   "Registers all of the rank's buffers with a communicator."},
  {Op::comm_deregister, "comm_deregister", "ncclCommDeregister", F::nccl_host, S::comm, kComm, 21901,
   "Undoes the rank's latest comm_register."},
  {Op::window_register, "window_register", "ncclCommWindowRegister", F::nccl_host, S::comm, kComm, 22703,
   "Registers all of the rank's buffers as a window. Every member must call it. The buffers come from ncclMemAlloc."},
  {Op::window_deregister, "window_deregister", "ncclCommWindowDeregister", F::nccl_host, S::comm, kComm, 22703,
   "Undoes the rank's window_register."},
  {Op::comm_revoke, "comm_revoke", "ncclCommRevoke", F::nccl_host, S::comm, kComm, 22807,
   "Stops a communicator's work on this rank. It can then only be split, shrunk or freed."},
  {Op::comm_finalize, "comm_finalize", "ncclCommFinalize", F::nccl_host, S::comm, kComm, 0,
   "Waits for a communicator's work and closes it to more."},
  {Op::comm_destroy, "comm_destroy", "ncclCommDestroy", F::nccl_host, S::comm, kComm, 0,
   "Waits for a communicator's work and frees it."},
  {Op::comm_abort, "comm_abort", "ncclCommAbort", F::nccl_host, S::comm, kComm, 0,
   "Stops a communicator's work on this rank and frees it. A helper thread first lets the main thread make its calls on it."},
  {Op::stream_sync, "stream_sync", "cudaStreamSynchronize", F::cuda_host, S::none, kStream, 0,
   "Waits for a stream."},
  {Op::device_sync, "device_sync", "cudaDeviceSynchronize", F::cuda_host, S::none, 0, 0,
   "Waits for all work on the GPU."},
  {Op::event_record, "event_record", "cudaEventRecord", F::gpu_work, S::event, kStream, 0,
   "Records an event on a stream."},
  {Op::stream_wait, "stream_wait", "cudaStreamWaitEvent", F::gpu_work, S::event, kStream, 0,
   "Makes a stream wait for the event's latest record, if there is one."},
  {Op::event_sync, "event_sync", "cudaEventSynchronize", F::cuda_host, S::event, 0, 0,
   "Waits for the event's latest record, if there is one."},
  {Op::copy_to_host, "copy_to_host", "cudaMemcpyAsync", F::gpu_work, S::none, kCopy | with(O::memory), 0,
   "Copies the thread's latest result to the host."},
  {Op::copy_to_device, "copy_to_device", "cudaMemcpyAsync", F::gpu_work, S::none, kCopy | kSized | with(O::memory), 0,
   "Copies fresh data (256 elements by default) to the GPU. That becomes the latest result."},
  {Op::copy_on_device, "copy_on_device", "cudaMemcpyAsync", F::gpu_work, S::none, kCopy, 0,
   "Copies the thread's latest result to another GPU buffer. That becomes the latest result."},
  {Op::malloc, "malloc", "cudaMalloc", F::cuda_host, S::none, 0, 0,
   "Allocates GPU memory."},
  {Op::malloc_host, "malloc_host", "cudaMallocHost", F::cuda_host, S::none, 0, 0,
   "Allocates pinned host memory."},
  {Op::free, "free", "cudaFree", F::cuda_host, S::none, 0, 0,
   "Frees a spare GPU buffer from set-up."},
  {Op::free_host, "free_host", "cudaFreeHost", F::cuda_host, S::none, 0, 0,
   "Frees a spare pinned buffer from set-up."},
  {Op::malloc_async, "malloc_async", "cudaMallocAsync", F::gpu_work, S::none, kStream, 0,
   "Allocates GPU memory in stream order."},
  {Op::free_async, "free_async", "cudaFreeAsync", F::gpu_work, S::none, kStream, 0,
   "Frees a spare pool buffer from set-up in stream order."},
  {Op::kernel, "kernel", "", F::gpu_work, S::duration, with(O::stream, O::input), 0,
   "Launches a kernel that runs for the given time. With input=previous, a copy on its stream first reads the latest result."},
  {Op::lazy_kernel, "lazy_kernel", "", F::gpu_work, S::none, kStream, 0,
   "Launches this rank's own kernel, which is not loaded until its first launch."},
  {Op::flag_wait, "flag_wait", "", F::gpu_work, S::flag, kStream, 0,
   "Launches a kernel that spins until this rank's flag is set."},
  {Op::flag_set, "flag_set", "", F::gpu_work, S::flag, with(O::stream, O::by), 0,
   "Sets this rank's flag, once."},
  {Op::capture_begin, "capture_begin", "cudaStreamBeginCapture", F::cuda_host, S::graph, kStream, 0,
   "Starts recording a stream's transfers and timed kernels into a graph."},
  {Op::capture_end, "capture_end", "cudaStreamEndCapture", F::cuda_host, S::none, 0, 0,
   "Ends the recording and instantiates the graph."},
  {Op::graph_launch, "graph_launch", "cudaGraphLaunch", F::gpu_work, S::graph, kStream, 0,
   "Runs a graph on a stream."},
  {Op::graph_destroy, "graph_destroy", "cudaGraphDestroy", F::cuda_host, S::graph, 0, 0,
   "Destroys a graph and its executable."},
  {Op::barrier, "barrier", "MPI_Barrier", F::host, S::none, kComm, 0,
   "A barrier on the CPU, of all ranks or of a communicator's members. It makes no NCCL call."},
  {Op::lock, "lock", "", F::host, S::lock, 0, 0,
   "Takes a mutex, such as Python's GIL. The threads of a process share it, whatever their ranks."},
  {Op::unlock, "unlock", "", F::host, S::lock, 0, 0,
   "Releases a mutex that this thread holds."},
  {Op::sleep, "sleep", "", F::host, S::duration, 0, 0,
   "Pauses the thread."},
  {Op::warm_up, "warm_up", "", F::host, S::none, 0, 0,
   "All ranks together connect every algorithm and peer that later steps use."},
  {Op::thread_start, "thread_start", "", F::host, S::thread, 0, 0,
   "Starts a helper thread, whose steps are in `rank ... thread NAME:` blocks."},
  {Op::thread_join, "thread_join", "", F::host, S::thread, 0, 0,
   "Waits for a helper thread."},
  {Op::exit, "exit", "", F::host, S::none, 0, 0,
   "The rank leaves: it takes no later step and does not destroy its communicators."},
  {Op::timer_start, "timer_start", "", F::gpu_work, S::timer, kStream, 0,
   "Starts timing on the host and on a stream."},
  {Op::timer_stop, "timer_stop", "", F::gpu_work, S::timer, kStream, 0,
   "Waits for the stream and reports both times."},
  {Op::unknown_wait, "unknown wait", "", F::host, S::none, 0, 0,
   "A recorded call of NCCL's or CUDA's, of which the model does not know what it waits for."},
  {Op::outside_wait, "wait outside NCCL", "", F::host, S::none, 0, 0,
   "A recorded wait for other threads or processes, such as a barrier of unknown members."},
  {Op::finish, "(end of steps)", "", F::cuda_host, S::none, 0, 0,
   "After its last step a thread waits for its streams and its helpers."},
});
// clang-format on

constexpr bool in_enum_order() {
  std::size_t index = 0;
  for (const Operation& entry : kOperations) {
    if (static_cast<std::size_t>(entry.op) != index++) return false;
  }
  return kOperations.back().op == Op::finish;
}
static_assert(in_enum_order());

std::string folded(std::string_view word) {
  std::string result = lowercase(word);
  std::erase_if(result, [](char c) { return c == '_' || c == '-'; });
  return result;
}

}  // namespace

constinit const std::span<const Operation> kAllOperations = kOperations;

const Operation* find_operation(std::string_view word) {
  static const auto kSpellings = [] {
    std::map<std::string, Op> spellings{{"ncclbcast", Op::broadcast},
                                        {"cudahostalloc", Op::malloc_host},
                                        {"ncclcomminitrankconfig", Op::comm_init},
                                        {"cudagraphexecdestroy", Op::graph_destroy}};
    for (const Operation& entry : kOperations) {
      if (is_in_language(entry.op)) spellings.emplace(folded(entry.name), entry.op);
      // Three steps share cudaMemcpyAsync, so it names none of them.
      if (!entry.api.empty() && !is_copy(entry.op)) spellings.emplace(folded(entry.api), entry.op);
    }
    return spellings;
  }();
  const auto found = kSpellings.find(folded(word));
  return found == kSpellings.end() ? nullptr : &operation(found->second);
}

std::string_view option_help(Option option) {
  switch (option) {
    case O::count: return "Elements, as the NCCL call counts them.";
    case O::size: return "The same in bytes, with a unit.";
    case O::type: return "Data type; float32 by default.";
    case O::op:
      return "sum (default), prod, max, min, avg, or premul_sum, which multiplies each input by -1 and sums.";
    case O::root: return "A rank of the communicator; 0 by default.";
    case O::to:
    case O::from: return "A rank of the communicator, such as 2, next, prev or rank+2.";
    case O::comm: return "Communicator; world by default.";
    case O::stream: return "Stream: main (default), legacy, per_thread or a declared one.";
    case O::in_place: return "yes: the output overlaps the input, as NCCL defines for the call.";
    case O::offset: return "Misaligns the buffers by up to 255 elements.";
    case O::input: return "previous: reads the thread's latest result instead of fresh data.";
    case O::payload:
      return "A number from 1. Steps with the same number get the same inputs. A receive expects the send "
             "that has its number.";
    case O::verify: return "no: uses scratch buffers shared with other such steps. For timing loops.";
    case O::memory: return "Host memory: pageable (default) or pinned.";
    case O::blocking: return "yes: cudaMemcpy, which uses the legacy stream.";
    case O::color: return "Ranks of one colour end up together; none leaves the caller out. 0 by default.";
    case O::key: return "Orders the ranks of the new communicator.";
    case O::exclude: return "The ranks of the parent to leave out.";
    case O::parent:
      return "Grows that communicator with ncclCommGrow. Its members come first, and the others join.";
    case O::abort: return "yes: stops the parent's work first.";
    case O::timeout: return "Gives up after this time, so that the rank can abort.";
    case O::by: return "stream (default) sets the flag in stream order; host sets it at once.";
  }
  return {};
}

BufferShape buffer_shape(const Step& step, int rank, int ranks) {
  const std::uint64_t one = step.count;
  const std::uint64_t all = one * static_cast<std::uint64_t>(ranks);
  const bool root = step.peer == rank;
  switch (step.op) {
    case Op::all_gather: return {one, all, true};
    case Op::reduce_scatter: return {all, one, true};
    case Op::broadcast: return {root ? one : 0, one, true};
    case Op::reduce: return {one, root ? one : 0, root};
    case Op::all_to_all: return {all, all, true};
    case Op::gather: return {one, root ? all : 0, root};
    case Op::scatter: return {root ? all : 0, one, true};
    case Op::send: return {one, 0, false};
    case Op::recv: return {0, one, true};
    case Op::all_reduce:
    case SCN_ANY_NON_TRANSFER: break;
  }
  if (step.op == Op::wait_signal) return {0, one, one != 0};
  if (is_one_sided(step.op)) return {one, 0, false};
  return {one, one, true};
}

}  // namespace scn
