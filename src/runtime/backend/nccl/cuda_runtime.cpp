#include "runtime/backend/nccl/cuda_runtime.hpp"

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include "runtime/backend/nccl/kernel_addresses.hpp"
#include "runtime/backend/nccl_api/same_call.hpp"

namespace scn::nccl {
namespace {

static_assert(common::kOutOfMemory == cudaErrorMemoryAllocation &&
              common::kNotSupported == cudaErrorNotSupported &&
              common::kNoKernelImage == cudaErrorNoKernelImageForDevice &&
              common::kFirstCaptureError == cudaErrorStreamCaptureUnsupported &&
              common::kLastCaptureError == cudaErrorStreamCaptureWrongThread &&
              common::kNonBlockingStream == cudaStreamNonBlocking &&
              common::kEventWithoutTiming == cudaEventDisableTiming &&
              common::kThreadLocalCapture == cudaStreamCaptureModeThreadLocal &&
              +common::host_to_device == cudaMemcpyHostToDevice &&
              +common::device_to_device == cudaMemcpyDeviceToDevice);

class CudaRuntime final : public Runtime {
 public:
  CudaRuntime() {
#define SCN_ASSIGN(name, ...) assign_call(name, cuda##name);
    SCN_RUNTIME_CALLS(SCN_ASSIGN)
#undef SCN_ASSIGN
    prefix = "cuda";
    queries_beside_capture = true;
    legacy_stream = StreamHandle{reinterpret_cast<std::uintptr_t>(cudaStreamLegacy)};
  }

  [[nodiscard]] std::string describe_error(int code) const override {
    const auto error = static_cast<cudaError_t>(code);
    return strformat("{} ({})", cudaGetErrorString(error), cudaGetErrorName(error));
  }

  void* allocate_pinned(std::uint64_t bytes) override {
    void* address = nullptr;
    check(cudaMallocHost(&address, bytes), "cudaMallocHost");
    return address;
  }
  void release_pinned(void* address) override { check(cudaFreeHost(address), "cudaFreeHost"); }

  void load_kernels(int gpu) override {
    for (int kernel = 0; kernel < kKernels; ++kernel) {
      cudaFuncAttributes attributes{};
      const cudaError_t code = cudaFuncGetAttributes(&attributes, address_of(static_cast<Kernel>(kernel)));
      if (code == cudaErrorNoKernelImageForDevice) {
        throw CallError(CallError::Kind::failed,
                        strformat("this binary has no code for GPU {}: build it with a CUDA toolkit and "
                                  "CMAKE_CUDA_ARCHITECTURES that cover it (CUDA 12 for a GPU before Turing)",
                                  gpu));
      }
      check(code, "loading kernels");
    }
  }

  void launch(int /*gpu*/, Kernel kernel, unsigned blocks, unsigned threads, void** arguments,
              StreamHandle stream) override {
    launch_at(address_of(kernel), blocks, threads, arguments, stream);
  }
  void launch_lazy(int rank, StreamHandle stream) override {
    launch_at(unloaded_kernel(rank), 1, 1, nullptr, stream);
  }

  void range_push(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void range_pop() override { nvtxRangePop(); }

 private:
  void launch_at(const void* kernel, unsigned blocks, unsigned threads, void** arguments,
                 StreamHandle stream) const {
    check(cudaLaunchKernel(kernel, blocks, threads, arguments, 0, reinterpret_cast<cudaStream_t>(stream)),
          "kernel launch");
  }
};

}  // namespace

Runtime& cuda_runtime() {
  static CudaRuntime runtime;
  return runtime;
}

}  // namespace scn::nccl
