// libnccl.so.2 on sim. STAND_IN_NCCL sets the version that it claims.
// With STAND_IN_LOG set, it prints each init with the settings that it finds, and each transfer.
// With STAND_IN_SLOW_INIT set, an init takes three seconds of syncs, as on a busy GPU.
// With STAND_IN_BRIEF set, a transfer checks its whole buffers, but moves only the first elements.
#include <nccl.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "gpus.hpp"

using scn::Op;
using scn::sim::SimDevice;

struct ncclComm {
  int gpu;
  bool blocking;
  scn::CommHandle handle;
  scn::RegistrationHandle window;
  bool splitting;
};

namespace {

thread_local int group_depth = 0;
thread_local bool in_background = false;
thread_local std::vector<std::function<ncclResult_t()>> grouped_one_sided;

/// Each line names the caller by its rank in the thread's first communicator, or -1 before it has one.
thread_local int first_rank = -1;

void log_call(std::string_view call, std::size_t count, int peer) {
  if (std::getenv("STAND_IN_LOG") == nullptr) return;
  std::printf("rank %d on GPU %d: %s %zu %d\n", first_rank, stand_in::current_gpu(),
              std::string(call).c_str(), count, peer);
  if (call != "init") return;
  for (const char* name : {"NCCL_ALGO", "NCCL_MULTI_RANK_GPU_ENABLE", "NCCL_HOSTID"}) {
    if (const char* value = std::getenv(name)) std::printf("%s=%s\n", name, value);
  }
}

/// A handle stays valid to the end of the process.
ncclComm_t keep(const ncclComm& comm) {
  static std::mutex mutex;
  static auto* const all = new std::deque<ncclComm>;
  const std::lock_guard lock(mutex);
  return &all->emplace_back(comm);
}

ncclResult_t on_gpu(int gpu, const std::function<void(SimDevice&)>& call) {
  return stand_in::attempt(gpu, call) ? ncclSuccess : ncclInvalidUsage;
}

/// A call that a non-blocking communicator makes in the background.
ncclResult_t start(const ncclComm& comm, const std::function<void(SimDevice&)>& call) {
  in_background |= !comm.blocking;
  const ncclResult_t result = on_gpu(comm.gpu, call);
  return group_depth == 0 && std::exchange(in_background, false) && result == ncclSuccess ? ncclInProgress
                                                                                          : result;
}

ncclResult_t add_part(ncclComm_t parent, ncclComm_t* made,
                      const std::function<scn::CommHandle(SimDevice&)>& call) {
  return on_gpu(parent->gpu, [&](SimDevice& gpu) {
    const scn::CommHandle handle = call(gpu);
    *made = handle == scn::CommHandle::none ? nullptr : keep({parent->gpu, parent->blocking, handle});
  });
}

ncclResult_t init(ncclComm_t* made, const ncclComm& comm, int ranks, const ncclUniqueId& id, int rank) {
  if (first_rank < 0) first_rank = rank;
  log_call("init", ranks, rank);
  *made = keep(comm);
  for (int sync = 0; sync < 30 && std::getenv("STAND_IN_SLOW_INIT") != nullptr; ++sync) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    stand_in::cuStreamSynchronize(nullptr);
  }
  return start(comm, [&](SimDevice& gpu) {
    (*made)->handle = gpu.comm_init({{id.internal, sizeof id}}, ranks, rank, comm.blocking, {});
  });
}

ncclResult_t transfer(Op op, NCCL_BUFFERS, ncclRedOp_t reduction, int peer, NCCL_PLACE) {
  log_call(name_of(op), count, peer);
  scn::Step step{.count = count};
  step.op = op;
  step.peer = peer;
  step.type = static_cast<scn::DataType>(type);
  step.reduction = static_cast<scn::Reduction>(reduction);
  return start(*comm, [&](SimDevice& gpu) {
    if (std::getenv("STAND_IN_BRIEF") != nullptr) {
      const scn::sim::Communicator& members = gpu.communicator(comm->handle);
      const scn::BufferShape shape = buffer_shape(step, members.rank(), members.ranks());
      stand_in::require_allocated(comm->gpu, input, shape.input * size_of(step.type));
      stand_in::require_allocated(comm->gpu, output, shape.output * size_of(step.type));
      step.count = std::min<std::uint64_t>(count, 16);
    }
    gpu.transfer(step, input, output, comm->handle, stand_in::stream_at(stream));
  });
}

ncclResult_t one_sided(Op op, int peer, NCCL_PLACE) {
  if (group_depth > 0) {
    grouped_one_sided.emplace_back([=] { return one_sided(op, peer, comm, stream); });
    return ncclSuccess;
  }
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    gpu.one_sided({.peer = peer, .op = op}, nullptr, comm->window, 0, comm->handle,
                  stand_in::stream_at(stream));
  });
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  const char* const chosen = std::getenv("STAND_IN_NCCL");
  *version = chosen == nullptr ? NCCL_VERSION_CODE : std::stoi(chosen);
  return ncclSuccess;
}
extern "C" const char* ncclGetLastError(ncclComm_t /*comm*/) { return stand_in::last_error().data(); }
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return on_gpu(0, [&](SimDevice& gpu) { gpu.unique_id().copy(id->internal, sizeof *id); });
}
ncclResult_t ncclCommInitRank(ncclComm_t* made, int ranks, ncclUniqueId id, int rank) {
  return init(made, {stand_in::current_gpu(), true}, ranks, id, rank);
}
ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return init(made, {stand_in::current_gpu(), config == nullptr || config->blocking != 0}, ranks, id, rank);
}
ncclResult_t ncclCommInitAll(ncclComm_t* made, int ranks, const int* gpus) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  ncclGroupStart();
  for (int rank = 0; rank < ranks; ++rank)
    init(made + rank, {gpus == nullptr ? rank : gpus[rank], true}, ranks, id, rank);
  return ncclGroupEnd();
}
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* /*config*/) {
  const auto split = [=](SimDevice& gpu) { return gpu.comm_split(comm->handle, color, key); };
  if (comm->blocking) return add_part(comm, made, split);
  // As in NCCL, the call returns success at once, and the handle comes when the split has ended.
  *made = nullptr;
  std::atomic_ref(comm->splitting) = true;
  std::thread([=] {
    ncclComm_t part = nullptr;
    add_part(comm, &part, split);
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      part == nullptr ? state = ncclSuccess : ncclCommGetAsyncError(part, &state);
    }
    std::atomic_ref(*made).store(part);
    std::atomic_ref(comm->splitting) = false;
  }).detach();
  return ncclSuccess;
}
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* made,
                            ncclConfig_t* /*config*/, int flags) {
  return add_part(comm, made, [&](SimDevice& gpu) {
    return gpu.comm_shrink(comm->handle, {excluded, excluded + count}, flags != 0);
  });
}
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  return on_gpu(comm->gpu,
                [&](SimDevice& gpu) { gpu.id_for_growth(comm->handle).copy(id->internal, sizeof *id); });
}
ncclResult_t ncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* made,
                          ncclConfig_t* /*config*/) {
  if (comm == nullptr) return init(made, {stand_in::current_gpu(), true}, ranks, *id, rank);
  return add_part(comm, made, [&](SimDevice& gpu) {
    return gpu.comm_grow(comm->handle, nullptr, ranks, gpu.communicator(comm->handle).rank());
  });
}
ncclResult_t ncclCommCount(ncclComm_t comm, int* ranks) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) { *ranks = gpu.communicator(comm->handle).ranks(); });
}
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) { *rank = gpu.communicator(comm->handle).rank(); });
}
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    *state = !std::atomic_ref(comm->splitting) && gpu.comm_ready(comm->handle) ? ncclSuccess : ncclInProgress;
  });
}
ncclResult_t ncclCommRegister(ncclComm_t comm, void* address, size_t bytes, void** handle) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    *handle = std::bit_cast<void*>(gpu.comm_register(comm->handle, address, bytes));
  });
}
ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    gpu.comm_deregister(comm->handle, std::bit_cast<scn::RegistrationHandle>(handle));
  });
}
ncclResult_t ncclMemAlloc(void** address, size_t bytes) {
  return on_gpu(stand_in::current_gpu(), [&](SimDevice& gpu) { *address = gpu.allocate_by_nccl(bytes); });
}
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* address, size_t bytes, ncclWindow_t* window,
                                    int flags) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    comm->window = gpu.window_register(comm->handle, address, bytes, flags != 0);
    *window = std::bit_cast<ncclWindow_t>(comm->window);
  });
}
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) {
    gpu.window_deregister(comm->handle, std::bit_cast<scn::RegistrationHandle>(window));
  });
}
// sim has one such operator, with a factor of its own.
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* /*factor*/, ncclDataType_t /*type*/,
                                      int /*residence*/, ncclComm_t /*comm*/) {
  *op = static_cast<ncclRedOp_t>(scn::Reduction::premul_sum);
  return ncclSuccess;
}
ncclResult_t ncclRedOpDestroy(ncclRedOp_t /*op*/, ncclComm_t /*comm*/) { return ncclSuccess; }
ncclResult_t ncclCommInitRankScalable(ncclComm_t* made, int ranks, int rank, int /*count*/, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  return init(made, {stand_in::current_gpu(), config == nullptr || config->blocking != 0}, ranks, *ids, rank);
}
ncclResult_t ncclSignal(int peer, int /*signal*/, int /*context*/, unsigned /*flags*/, NCCL_PLACE) {
  return one_sided(Op::signal, peer, comm, stream);
}
ncclResult_t ncclPutSignal(const void* /*input*/, size_t /*count*/, ncclDataType_t /*type*/, int peer,
                           ncclWindow_t /*window*/, size_t /*offset*/, int /*signal*/, int /*context*/,
                           unsigned /*flags*/, NCCL_PLACE) {
  return one_sided(Op::signal, peer, comm, stream);
}
ncclResult_t ncclWaitSignal(int count, ncclWaitSignalDesc_t* awaited, NCCL_PLACE) {
  ncclGroupStart();
  for (const ncclWaitSignalDesc_t& signals : std::span(awaited, count)) {
    for (int each = 0; each < signals.opCnt; ++each) one_sided(Op::wait_signal, signals.peer, comm, stream);
  }
  return ncclGroupEnd();
}
ncclResult_t ncclCommRevoke(ncclComm_t comm, int /*flags*/) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) { gpu.comm_revoke(comm->handle); });
}
ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return start(*comm, [&](SimDevice& gpu) { gpu.comm_finalize(comm->handle); });
}
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) { gpu.comm_destroy(comm->handle); });
}
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return on_gpu(comm->gpu, [&](SimDevice& gpu) { gpu.comm_abort(comm->handle); });
}
ncclResult_t ncclGroupStart() {
  ++group_depth;
  return on_gpu(0, &SimDevice::group_start);
}
ncclResult_t ncclGroupEnd() {
  if (--group_depth == 0) {
    for (const auto& call : std::exchange(grouped_one_sided, {})) call();
  }
  return start({0, true}, &SimDevice::group_end);
}

ncclResult_t ncclAllReduce(NCCL_BUFFERS, ncclRedOp_t op, NCCL_PLACE) {
  return transfer(Op::all_reduce, input, output, count, type, op, 0, comm, stream);
}
ncclResult_t ncclReduceScatter(NCCL_BUFFERS, ncclRedOp_t op, NCCL_PLACE) {
  return transfer(Op::reduce_scatter, input, output, count, type, op, 0, comm, stream);
}
ncclResult_t ncclReduce(NCCL_BUFFERS, ncclRedOp_t op, int root, NCCL_PLACE) {
  return transfer(Op::reduce, input, output, count, type, op, root, comm, stream);
}
ncclResult_t ncclAllGather(NCCL_BUFFERS, NCCL_PLACE) {
  return transfer(Op::all_gather, input, output, count, type, ncclSum, 0, comm, stream);
}
ncclResult_t ncclAlltoAll(NCCL_BUFFERS, NCCL_PLACE) {
  return transfer(Op::all_to_all, input, output, count, type, ncclSum, 0, comm, stream);
}
ncclResult_t ncclBroadcast(NCCL_BUFFERS, int root, NCCL_PLACE) {
  return transfer(Op::broadcast, input, output, count, type, ncclSum, root, comm, stream);
}
ncclResult_t ncclGather(NCCL_BUFFERS, int root, NCCL_PLACE) {
  return transfer(Op::gather, input, output, count, type, ncclSum, root, comm, stream);
}
ncclResult_t ncclScatter(NCCL_BUFFERS, int root, NCCL_PLACE) {
  return transfer(Op::scatter, input, output, count, type, ncclSum, root, comm, stream);
}
// As in NCCL, this goes through the exported symbol, where the recorder sees it a second time.
ncclResult_t ncclBcast(void* data, size_t count, ncclDataType_t type, int root, NCCL_PLACE) {
  return ncclBroadcast(data, data, count, type, root, comm, stream);
}
ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, NCCL_PLACE) {
  return transfer(Op::send, input, nullptr, count, type, ncclSum, peer, comm, stream);
}
ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, NCCL_PLACE) {
  return transfer(Op::recv, nullptr, output, count, type, ncclSum, peer, comm, stream);
}
