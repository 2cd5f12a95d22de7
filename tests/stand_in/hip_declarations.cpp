// Compiles only if our declarations of HIP agree with its own header.
#include <hip/hip_runtime_api.h>

#include "runtime/backend/nccl_api/same_call.hpp"
#include "runtime/backend/rccl/hip_calls.hpp"

namespace scn::rccl {

using namespace nccl::common;

static_assert(kOutOfMemory == hipErrorOutOfMemory && kNoKernelImage == hipErrorNoBinaryForGpu &&
              kNotSupported == hipErrorNotSupported);
static_assert(kFirstCaptureError == hipErrorStreamCaptureUnsupported &&
              kLastCaptureError == hipErrorStreamCaptureWrongThread);
static_assert(kNonBlockingStream == hipStreamNonBlocking && kEventWithoutTiming == hipEventDisableTiming);
static_assert(kThreadLocalCapture == hipStreamCaptureModeThreadLocal);
static_assert(+host_to_device == hipMemcpyHostToDevice && +device_to_host == hipMemcpyDeviceToHost &&
              +device_to_device == hipMemcpyDeviceToDevice);
static_assert(kMultiprocessorCount == hipDeviceAttributeMultiprocessorCount);
static_assert(kPortableAndCoherent == (hipHostMallocPortable | hipHostMallocCoherent));

void compare_calls() {
  // The header adds C++ overloads to these.
  const auto hipMalloc = static_cast<hipError_t (*)(void**, size_t)>(::hipMalloc);
  const auto hipHostMalloc = static_cast<hipError_t (*)(void**, size_t, unsigned)>(::hipHostMalloc);
  const auto hipMallocAsync = static_cast<hipError_t (*)(void**, size_t, hipStream_t)>(::hipMallocAsync);
#define COMPARE(name, ...)            \
  int (*name)(__VA_ARGS__) = nullptr; \
  nccl::assign_call(name, hip##name);
  SCN_RUNTIME_CALLS(COMPARE)
  SCN_HIP_CALLS(COMPARE)
}

}  // namespace scn::rccl
