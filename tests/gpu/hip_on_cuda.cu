// A librccl.so.1 for NVIDIA's GPUs: it has NCCL as its RCCL, and forwards HIP's calls to CUDA.
// It lets the RCCL backend's own code meet real blocking. It shows nothing about AMD's stack.
//
//   nccl-scenarios run --backend rccl --nccl build/tests/libhip_on_cuda.so
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <map>
#include <string>

#include "runtime/backend/nccl_api/kernels.cuh"
#include "runtime/backend/nccl_api/kernels.hpp"

using namespace scn::nccl;

extern "C" {

/// The backend looks for HIP in the library that has this function.
int ncclGetVersion(int* version) {
  return reinterpret_cast<int (*)(int*)>(dlsym(RTLD_NEXT, "ncclGetVersion"))(version);
}

int hipGetLastError() { return cudaGetLastError(); }
int hipSetDevice(int gpu) { return cudaSetDevice(gpu); }
int hipGetDeviceCount(int* count) { return cudaGetDeviceCount(count); }
int hipMemGetInfo(size_t* free, size_t* total) { return cudaMemGetInfo(free, total); }
int hipDeviceSynchronize() { return cudaDeviceSynchronize(); }
int hipDeviceGetPCIBusId(char* id, int room, int gpu) { return cudaDeviceGetPCIBusId(id, room, gpu); }
int hipStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithFlags(stream, flags);
}
int hipStreamSynchronize(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
int hipStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return cudaStreamWaitEvent(stream, event, flags);
}
int hipEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return cudaEventCreateWithFlags(event, flags);
}
int hipEventDestroy(cudaEvent_t event) { return cudaEventDestroy(event); }
int hipEventRecord(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecord(event, stream); }
int hipEventSynchronize(cudaEvent_t event) { return cudaEventSynchronize(event); }
int hipEventElapsedTime(float* time, cudaEvent_t from, cudaEvent_t to) {
  return cudaEventElapsedTime(time, from, to);
}
int hipMalloc(void** address, size_t bytes) { return cudaMalloc(address, bytes); }
int hipFree(void* address) { return cudaFree(address); }
int hipMallocAsync(void** address, size_t bytes, cudaStream_t stream) {
  return cudaMallocAsync(address, bytes, stream);
}
int hipFreeAsync(void* address, cudaStream_t stream) { return cudaFreeAsync(address, stream); }
int hipMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy(to, from, bytes, kind);
}
int hipMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, kind, stream);
}
int hipStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return cudaStreamBeginCapture(stream, mode);
}
int hipStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return cudaStreamEndCapture(stream, graph);
}
int hipGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}
int hipGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return cudaGraphLaunch(executable, stream);
}
int hipGraphDestroy(cudaGraph_t graph) { return cudaGraphDestroy(graph); }
int hipGraphExecDestroy(cudaGraphExec_t executable) { return cudaGraphExecDestroy(executable); }
int hipHostMalloc(void** address, size_t bytes, unsigned /*flags*/) { return cudaMallocHost(address, bytes); }
int hipHostFree(void* address) { return cudaFreeHost(address); }
const char* hipGetErrorName(cudaError_t code) { return cudaGetErrorName(code); }

int hipDriverGetVersion(int* version) { return *version = 0; }
int hipDeviceGetName(char* name, int room, int /*gpu*/) {
  std::snprintf(name, room, "HIP on CUDA");
  return 0;
}
int hipDeviceTotalMem(size_t* bytes, int gpu) {
  cudaDeviceProp properties{};
  const int code = cudaGetDeviceProperties(&properties, gpu);
  *bytes = properties.totalGlobalMem;
  return code;
}
/// The backend asks for no other attribute.
int hipDeviceGetAttribute(int* value, int /*attribute*/, int gpu) {
  return cudaDeviceGetAttribute(value, cudaDevAttrMultiProcessorCount, gpu);
}

// The image has code for AMD's GPUs. The same kernels, compiled here for NVIDIA's, take its place.
int hipModuleLoadData(void** /*module*/, const void* /*image*/) { return 0; }
int hipModuleGetFunction(const void** function, void* /*module*/, const char* name) {
#define SCN_ROW(kernel) {"scn_" #kernel, reinterpret_cast<const void*>(scn_##kernel)},
  static const std::map<std::string, const void*> kKernels{SCN_KERNELS(SCN_ROW)};
  *function = kKernels.at(name);
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, *function);  // loads the kernel now, as HIP does
}
int hipModuleLaunchKernel(const void* function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                          unsigned threads, unsigned /*y*/, unsigned /*z*/, unsigned shared,
                          cudaStream_t stream, void** arguments, void** /*extra*/) {
  return cudaLaunchKernel(function, blocks, threads, arguments, shared, stream);
}

}  // extern "C"
