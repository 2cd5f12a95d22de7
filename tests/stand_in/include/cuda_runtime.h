#pragma once

// A statically linked CUDA runtime. Like the real one, it opens the driver and asks it for each function.
#include <dlfcn.h>

#include <bit>
#include <cstdint>
#include <functional>

// NOLINTBEGIN: these are CUDA's names
enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum { cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2, cudaStreamCaptureModeThreadLocal = 1 };
enum { cudaStreamCaptureModeGlobal };
enum { cudaDevAttrMultiProcessorCount = 16 };
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
struct cudaFuncAttributes {};
inline const auto cudaStreamLegacy = std::bit_cast<cudaStream_t>(std::uintptr_t{1});
inline const auto cudaStreamPerThread = std::bit_cast<cudaStream_t>(std::uintptr_t{2});

inline void* cudart_find(const char* name) {
  using Find = int (*)(const char*, void**, int, std::uint64_t, void*);
  static const auto find =
      reinterpret_cast<Find>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void* function = nullptr;
  find(name, &function, 13000, 0, nullptr);
  return function;
}

template <class... Arguments>
cudaError_t cudart_call(void* function, Arguments... arguments) {
  return reinterpret_cast<cudaError_t (*)(Arguments...)>(function)(arguments...);
}

#ifndef STAND_IN_LINKAGE
#define STAND_IN_LINKAGE inline
#endif

#define CUDART(name, driver_name, parameters, ...)           \
  STAND_IN_LINKAGE cudaError_t name parameters {             \
    static void* const function = cudart_find(#driver_name); \
    return cudart_call(function __VA_OPT__(, ) __VA_ARGS__); \
  }

CUDART(cudaGetDeviceCount, cuDeviceGetCount, (int* count), count)
CUDART(cudaSetDevice, cuCtxSetCurrent, (int gpu), gpu + 1)
CUDART(cudaDeviceSynchronize, cuCtxSynchronize, ())
CUDART(cudaStreamCreateWithFlags, cuStreamCreate, (cudaStream_t * stream, unsigned flags), stream, flags)
CUDART(cudaStreamCreate, cuStreamCreate, (cudaStream_t * stream), stream, 0)
CUDART(cudaDeviceReset, cuDevicePrimaryCtxReset, (), 0)
CUDART(cudaStreamDestroy, cuStreamDestroy, (cudaStream_t stream), stream)
CUDART(cudaEventQuery, cuEventQuery, (cudaEvent_t event), event)
CUDART(cudaStreamSynchronize, cuStreamSynchronize, (cudaStream_t stream), stream)
CUDART(cudaStreamWaitEvent, cuStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned = 0), stream,
       event)
CUDART(cudaEventCreateWithFlags, cuEventCreate, (cudaEvent_t * event, unsigned flags), event, flags)
CUDART(cudaEventCreate, cuEventCreate, (cudaEvent_t * event), event, 0)
CUDART(cudaEventRecord, cuEventRecord, (cudaEvent_t event, cudaStream_t stream), event, stream)
CUDART(cudaEventSynchronize, cuEventSynchronize, (cudaEvent_t event), event)
CUDART(cudaMalloc, cuMemAlloc, (void* address, std::size_t bytes), address, bytes)
CUDART(cudaMallocHost, cuMemHostAlloc, (void* address, std::size_t bytes), address, bytes)
CUDART(cudaMallocAsync, cuMemAllocAsync, (void* address, std::size_t bytes, cudaStream_t stream), address,
       bytes, stream)
CUDART(cudaFree, cuMemFree, (void* address), address)
CUDART(cudaFreeHost, cuMemFreeHost, (void* address), address)
CUDART(cudaFreeAsync, cuMemFreeAsync, (void* address, cudaStream_t stream), address, stream)
CUDART(cudaMemcpy, cuMemcpy, (void* to, const void* from, std::size_t bytes, cudaMemcpyKind), to, from, bytes)
CUDART(cudaMemcpyAsync, cuMemcpyAsync,
       (void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t stream), to, from, bytes,
       stream)
CUDART(cudaStreamBeginCapture, cuStreamBeginCapture, (cudaStream_t stream, int mode), stream, mode)
CUDART(cudaStreamEndCapture, cuStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph), stream, graph)
CUDART(cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags,
       (cudaGraphExec_t * made, cudaGraph_t graph, int), made, graph)
CUDART(cudaGraphLaunch, cuGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), graph, stream)
CUDART(cudaGraphDestroy, cuGraphDestroy, (cudaGraph_t graph), graph)
CUDART(cudaGraphExecDestroy, cuGraphExecDestroy, (cudaGraphExec_t graph), graph)

STAND_IN_LINKAGE cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t, cudaEvent_t) {
  return *time = 0, cudaSuccess;
}
inline cudaError_t cudaDeviceGetAttribute(int* multiprocessors, int, int) { return *multiprocessors = 132, cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "a CUDA error"; }

// A kernel is given by its name and a host function, since there is no nvcc to write `<<<...>>>` for.
CUDART(cudaLoadKernel, cuKernelGetFunction, (const char* name), &name, name)

inline cudaError_t cudaLaunchKernel(const char* name, cudaStream_t stream,
                                    const std::function<void()>& kernel) {
  static void* const function = cudart_find("cuLaunchKernel");
  const auto* const parameter = &kernel;
  return cudart_call(function, name, 1, 1, 1, 1, 1, 1, 0, stream, &parameter, nullptr);
}

// A kernel of a library is its name, and does nothing.
using cudaLibrary_t = const char*;
using cudaKernel_t = const char*;
inline cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const char* code, auto... /*options*/) {
  *library = code;
  return cudaSuccess;
}
inline cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t, const char* name) {
  *kernel = name;
  return cudaSuccess;
}
inline cudaError_t cudaLaunchKernel(const void* kernel, int, int, void**, size_t, cudaStream_t stream) {
  return cudaLaunchKernel(static_cast<cudaKernel_t>(kernel), stream, [] {});
}

// Runs the kernel's threads one after another.
inline thread_local struct { unsigned x; } blockIdx, blockDim, threadIdx;
inline cudaError_t cudaLaunchGrid(const char* name, unsigned blocks, unsigned threads, cudaStream_t stream,
                                  const std::function<void()>& kernel) {
  return cudaLaunchKernel(name, stream, [=] {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
    }
  });
}
// NOLINTEND
