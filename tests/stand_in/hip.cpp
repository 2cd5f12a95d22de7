// HIP on sim, for the stand-in RCCL. It runs the source of our real kernels, one GPU thread after another.
#include <cstring>
#include <thread>

#include "gpus.hpp"

// NOLINTBEGIN: these are HIP's names
namespace {
struct ulonglong2 {
  unsigned long long x, y;
};
thread_local struct { unsigned x; } blockIdx, threadIdx;
using std::max, std::min;
void atomicAdd(unsigned long long* sum, unsigned long long more) { *sum += more; }
void atomicMax(unsigned long long* most, unsigned long long value) { *most = max(*most, value); }
std::uint64_t ticks() {
  std::this_thread::sleep_for(std::chrono::microseconds(20));
  return std::chrono::steady_clock::now().time_since_epoch().count() / 40;
}
}  // namespace
#define __HIP__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __ffs __builtin_ffs
#define __threadfence_system() std::atomic_thread_fence(std::memory_order_seq_cst)
#define __builtin_amdgcn_s_memrealtime ticks
#include "runtime/backend/nccl_api/kernels.cuh"
// NOLINTEND

namespace stand_in {
namespace {

using scn::sim::SimDevice;
using Launcher = std::function<void()> (*)(void** arguments);

/// Copies the arguments, as a launch does.
template <class... Parameters>
std::function<void()> bind(void (*kernel)(Parameters...), void** arguments) {
  const auto next = [&] { return *arguments++; };
  const std::tuple<Parameters...> copies{*static_cast<Parameters*>(next())...};
  return [=] { std::apply(kernel, copies); };
}

}  // namespace

extern "C" {

const char* hipGetErrorName(int code) { return code == 0 ? "hipSuccess" : "hipErrorInvalidValue"; }
int hipGetLastError() { return 0; }
int hipDriverGetVersion(int* version) { return give(version, 60342134); }
int hipGetDeviceCount(int* count) { return cuDeviceGetCount(count); }
int hipDeviceGetName(char* name, int /*room*/, int /*gpu*/) { return give(name, 'X'); }
int hipDeviceGetPCIBusId(char* id, int /*room*/, int gpu) { return give(id, static_cast<char>('0' + gpu)); }
int hipDeviceTotalMem(std::size_t* bytes, int /*gpu*/) { return give(bytes, kMemory); }
int hipDeviceGetAttribute(int* value, int /*attribute*/, int /*gpu*/) { return give(value, 104); }
int hipMemGetInfo(std::size_t* free, std::size_t* total) { return give(free, *total = kMemory); }
int hipSetDevice(int gpu) { return cuCtxSetCurrent(gpu + 1); }
int hipDeviceSynchronize() { return on_gpu(&SimDevice::device_sync); }

int hipStreamCreateWithFlags(scn::StreamHandle* stream, unsigned flags) {
  return cuStreamCreate(stream, flags);
}
int hipStreamSynchronize(void* stream) { return cuStreamSynchronize(stream); }
int hipStreamWaitEvent(void* stream, scn::EventHandle event) { return cuStreamWaitEvent(stream, event); }
int hipEventCreateWithFlags(scn::EventHandle* event, unsigned flags) { return cuEventCreate(event, flags); }
int hipEventQuery(scn::EventHandle event) { return cuEventQuery(event); }
int hipEventDestroy(scn::EventHandle event) {
  return on_gpu([&](SimDevice& gpu) { gpu.event_destroy(event); });
}
int hipEventRecord(scn::EventHandle event, void* stream) { return cuEventRecord(event, stream); }
int hipEventSynchronize(scn::EventHandle event) { return cuEventSynchronize(event); }
int hipEventElapsedTime(float* milliseconds, scn::EventHandle from, scn::EventHandle to) {
  return on_gpu(
      [&](SimDevice& gpu) { *milliseconds = static_cast<float>(gpu.elapsed(from, to).count() * 1e3); });
}

int hipMalloc(void** address, std::size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int hipFree(void* address) { return cuMemFree_v2(address); }
int hipHostMalloc(void** address, std::size_t bytes) { return cuMemHostAlloc(address, bytes); }
int hipHostFree(void* address) { return cuMemFreeHost(address); }
int hipMemcpy(void* to, const void* from, std::size_t bytes, int kind) {
  return is_copy_of_kind(to, from, kind) ? cuMemcpy(to, from, bytes) : 1;
}
int hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, void* stream) {
  return is_copy_of_kind(to, from, kind) ? cuMemcpyAsync(to, from, bytes, stream) : 1;
}

int hipMallocAsync(void** address, std::size_t bytes, void* stream) {
  return cuMemAllocAsync(address, bytes, stream);
}
int hipFreeAsync(void* address, void* stream) { return cuMemFreeAsync(address, stream); }

// A graph and its one executable graph are both sim's handle.
int hipStreamBeginCapture(void* stream) {
  return on_gpu([&](SimDevice& gpu) { gpu.capture_begin(stream_at(stream)); });
}
int hipStreamEndCapture(void* stream, scn::GraphHandle* graph) {
  return on_gpu([&](SimDevice& gpu) { *graph = gpu.capture_end(stream_at(stream)); });
}
int hipGraphInstantiateWithFlags(scn::GraphHandle* executable, scn::GraphHandle graph) {
  return give(executable, graph);
}
int hipGraphDestroy(scn::GraphHandle /*graph*/) { return 0; }
int hipGraphExecDestroy(scn::GraphHandle executable) { return cuGraphExecDestroy(executable); }
int hipGraphLaunch(scn::GraphHandle executable, void* stream) { return cuGraphLaunch(executable, stream); }

int hipModuleLoadData(void** /*module*/, const char* image) {
  return std::string_view(image).starts_with("__CLANG_OFFLOAD_BUNDLE__") ? 0 : 1;
}
int hipModuleGetFunction(Launcher* function, void* /*module*/, const char* name) {
#define ENTRY(kernel) \
  {"scn_" #kernel, [](void** arguments) { return bind(scn::nccl::scn_##kernel, arguments); }},
  static const std::map<std::string_view, Launcher> kKernels{SCN_KERNELS(ENTRY)};
  return give(function, kKernels.at(name));
}
int hipModuleLaunchKernel(Launcher function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                          unsigned threads, unsigned /*y*/, unsigned /*z*/, unsigned /*shared*/, void* stream,
                          void** arguments) {
  const auto grid = [=, kernel = function(arguments)] {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
    }
  };
  return on_gpu([&](SimDevice& gpu) { gpu.launch("kernel", {grid}, stream_at(stream)); });
}

}  // extern "C"

}  // namespace stand_in
