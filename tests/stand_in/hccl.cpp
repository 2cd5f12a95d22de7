// libhccl.so on sim, with the ACL that it brings along. Its numbers are written apart from the backend's, so
// that a slip in either shows as wrong data.
#include <cstring>

#include "gpus.hpp"

namespace stand_in {
namespace {

using scn::CommHandle;
using scn::DataType;
using scn::Op;
using scn::sim::SimDevice;
using Count = std::uint64_t;

constexpr std::size_t kRootInfoBytes = 4108;
constexpr std::size_t kSimIdBytes = 128;

struct Event {
  scn::EventHandle handle;
  std::atomic<int> pending = 0;  ///< records that the stream has not reached
};

struct Comm {
  int gpu;
  CommHandle handle;
};

struct Item {
  int receives;
  void* buffer;
  Count count;
  int type;
  unsigned peer;
};

DataType type_numbered(int number) {
  using enum DataType;
  static const std::map<int, DataType> kTypes{{0, int8},     {2, int32},    {3, float16}, {4, float32},
                                              {5, int64},    {6, uint64},   {7, uint8},   {9, uint32},
                                              {10, float64}, {11, bfloat16}};
  return kTypes.at(number);
}

int transfer(Op op, const void* in, void* out, Count count, int type, int reduction, unsigned peer,
             const Comm* comm, void* stream) {
  const scn::Step step{.count = count,
                       .peer = static_cast<int>(peer),
                       .op = op,
                       .type = type_numbered(type),
                       .reduction = static_cast<scn::Reduction>(reduction)};
  if (comm->gpu != current_gpu() || stream == nullptr) return 1;
  return on_gpu([&](SimDevice& gpu) { gpu.transfer(step, in, out, comm->handle, stream_at(stream)); });
}

}  // namespace

extern "C" {

int aclInit(const char* /*config*/) { return 0; }
int aclrtGetVersion(int* major, int* minor, int* patch) { return give(major, *minor = *patch = 1); }
const char* aclrtGetSocName() { return "X"; }
int aclrtGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
int aclrtSetDevice(int gpu) { return cuCtxSetCurrent(gpu + 1); }
int aclrtGetMemInfo(int /*kind*/, std::size_t* free, std::size_t* total) {
  return give(free, *total = kMemory);
}
int aclrtSynchronizeDevice() { return on_gpu(&SimDevice::device_sync); }
int aclrtCreateStream(scn::StreamHandle* stream) { return cuStreamCreate(stream, 1); }
int aclrtSynchronizeStream(void* stream) { return cuStreamSynchronize(stream); }
int aclrtStreamWaitEvent(void* stream, const Event* event) {
  return cuStreamWaitEvent(stream, event->handle);
}

int aclrtCreateEventExWithFlag(Event** event) { return cuEventCreate(&(*event = new Event)->handle, 0); }
int aclrtDestroyEvent(Event* /*event*/) { return 0; }
int aclrtRecordEvent(Event* event, void* stream) {
  ++event->pending;
  on_gpu([&](SimDevice& gpu) { gpu.launch("launch_store", {[=] { --event->pending; }}, stream_at(stream)); });
  return cuEventRecord(event->handle, stream);
}
int aclrtQueryEventStatus(const Event* event, int* complete) {
  return give(complete, event->pending == 0 ? 1 : 0);
}
int aclrtSynchronizeEvent(const Event* event) { return cuEventSynchronize(event->handle); }
int aclrtEventElapsedTime(float* milliseconds, const Event* from, const Event* to) {
  return on_gpu([&](SimDevice& gpu) {
    *milliseconds = static_cast<float>(gpu.elapsed(from->handle, to->handle).count() * 1e3);
  });
}

int aclrtMalloc(void** address, std::size_t bytes) { return bytes == 0 ? 1 : cuMemAlloc_v2(address, bytes); }
int aclrtFree(void* address) { return cuMemFree_v2(address); }
int aclrtMallocHost(void** address, std::size_t bytes) { return cuMemHostAlloc(address, bytes); }
int aclrtFreeHost(void* address) { return cuMemFreeHost(address); }
// It waits for no stream.
int aclrtMemcpy(void* to, std::size_t room, const void* from, std::size_t bytes, int kind) {
  if (room < bytes || !is_copy_of_kind(to, from, kind)) return 1;
  std::memcpy(to, from, bytes);
  return 0;
}
int aclrtMemcpyAsync(void* to, std::size_t room, const void* from, std::size_t bytes, int kind,
                     void* stream) {
  return room >= bytes && is_copy_of_kind(to, from, kind) ? cuMemcpyAsync(to, from, bytes, stream) : 1;
}

// Sim's id lies at the end, so that an id that was cut short never meets its peers.
int HcclGetRootInfo(char* info) {
  return on_gpu(
      [&](SimDevice& gpu) { gpu.unique_id().copy(info + kRootInfoBytes - kSimIdBytes, kSimIdBytes); });
}
int HcclCommInitRootInfo(int ranks, const char* info, int rank, Comm** comm) {
  const scn::UniqueId id(info + kRootInfoBytes - kSimIdBytes, kSimIdBytes);
  if (id[0] == '\0') return 1;
  return on_gpu([&](SimDevice& gpu) {
    *comm = new Comm{current_gpu(), gpu.comm_init({id}, ranks, rank, true, {})};
  });
}
int HcclCommInitAll(int ranks, const int* gpus, Comm** comms) {
  std::array<char, kRootInfoBytes> info{};
  HcclGetRootInfo(info.data());
  const int own = current_gpu();
  on_gpu(&SimDevice::group_start);
  for (int rank = 0; rank < ranks; ++rank) {
    aclrtSetDevice(gpus[rank]);
    HcclCommInitRootInfo(ranks, info.data(), rank, comms + rank);
  }
  aclrtSetDevice(own);
  return on_gpu(&SimDevice::group_end);
}
int HcclGetCommAsyncError(const Comm* /*comm*/, int* state) { return give(state, 0); }
int HcclCommDestroy(const Comm* comm) {
  return on_gpu([&](SimDevice& gpu) { gpu.comm_destroy(comm->handle); });
}

int HcclAllReduce(void* in, void* out, Count count, int type, int op, const Comm* comm, void* stream) {
  return transfer(Op::all_reduce, in, out, count, type, op, 0, comm, stream);
}
int HcclReduceScatter(void* in, void* out, Count count, int type, int op, const Comm* comm, void* stream) {
  return transfer(Op::reduce_scatter, in, out, count, type, op, 0, comm, stream);
}
int HcclReduce(void* in, void* out, Count count, int type, int op, unsigned root, const Comm* comm,
               void* stream) {
  return transfer(Op::reduce, in, out, count, type, op, root, comm, stream);
}
int HcclAllGather(void* in, void* out, Count count, int type, const Comm* comm, void* stream) {
  return transfer(Op::all_gather, in, out, count, type, 0, 0, comm, stream);
}
int HcclBroadcast(void* data, Count count, int type, unsigned root, const Comm* comm, void* stream) {
  return transfer(Op::broadcast, data, data, count, type, 0, root, comm, stream);
}
int HcclScatter(void* in, void* out, Count count, int type, unsigned root, const Comm* comm, void* stream) {
  return transfer(Op::scatter, in, out, count, type, 0, root, comm, stream);
}
int HcclAlltoAll(void* in, Count count, int type, void* out, Count count_out, int type_out, const Comm* comm,
                 void* stream) {
  return count != count_out || type != type_out
             ? 1
             : transfer(Op::all_to_all, in, out, count, type, 0, 0, comm, stream);
}
int HcclSend(void* data, Count count, int type, unsigned peer, const Comm* comm, void* stream) {
  return transfer(Op::send, data, nullptr, count, type, 0, peer, comm, stream);
}
int HcclRecv(void* data, Count count, int type, unsigned peer, const Comm* comm, void* stream) {
  return transfer(Op::recv, nullptr, data, count, type, 0, peer, comm, stream);
}
int HcclBatchSendRecv(const Item* items, unsigned count, const Comm* comm, void* stream) {
  int code = on_gpu(&SimDevice::group_start);
  for (const Item& item : std::span(items, count))
    code |= (item.receives == 1 ? HcclRecv : HcclSend)(item.buffer, item.count, item.type, item.peer, comm,
                                                       stream);
  return code | on_gpu(&SimDevice::group_end);
}

}  // extern "C"

}  // namespace stand_in
