#pragma once

#include "runtime/backend/sim/device.hpp"

// What the stand-in driver offers the other stand-ins.
namespace stand_in {

int current_gpu();

/// Runs the call with the GPU current. Returns whether it succeeded, and prints why not.
bool attempt(int gpu, const std::function<void(scn::sim::SimDevice&)>& call);

/// Why the thread's last attempt() that failed did so.
std::array<char, 256>& last_error();

/// Like attempt(), on the current GPU and with an error code.
inline int on_gpu(const std::function<void(scn::sim::SimDevice&)>& call) {
  return attempt(current_gpu(), call) ? 0 : 1;
}

template <class Value>
int give(Value* place, Value value) {
  *place = value;
  return 0;
}

inline constexpr std::size_t kMemory = 4UL << 30U;

/// Throws unless the bytes lie inside one allocation on that GPU.
void require_allocated(int gpu, const void* address, std::size_t bytes);

/// CUDA, HIP and ACL number the directions alike.
bool is_copy_of_kind(const void* to, const void* from, int kind);

extern "C" {
int cuDeviceGetCount(int* count);
int cuCtxSetCurrent(int context);
int cuStreamCreate(scn::StreamHandle* stream, unsigned flags);
int cuStreamSynchronize(void* stream);
int cuStreamWaitEvent(void* stream, scn::EventHandle event);
int cuEventCreate(scn::EventHandle* event, unsigned flags);
int cuEventQuery(scn::EventHandle event);
int cuEventRecord(scn::EventHandle event, void* stream);
int cuEventSynchronize(scn::EventHandle event);
int cuMemAlloc_v2(void** address, std::size_t bytes);
int cuMemHostAlloc(void** address, std::size_t bytes);
int cuMemAllocAsync(void** address, std::size_t bytes, void* stream);
int cuMemFreeAsync(void* address, void* stream);
int cuGraphExecDestroy(scn::GraphHandle executable);
int cuGraphLaunch(scn::GraphHandle executable, void* stream);
int cuMemFree_v2(void* address);
int cuMemFreeHost(void* address);
int cuMemcpy(void* to, const void* from, std::size_t bytes);
int cuMemcpyAsync(void* to, const void* from, std::size_t bytes, void* stream);
}

/// Stream 0 is the legacy one.
inline scn::StreamHandle stream_at(const void* handle) {
  return scn::StreamHandle{handle == nullptr ? 1 : reinterpret_cast<std::uintptr_t>(handle)};
}

}  // namespace stand_in
