#pragma once

#include "runtime/backend/nccl_api/runtime.hpp"

// What we use of HIP besides SCN_RUNTIME_CALLS. A test compares both with hip_runtime_api.h of HIP 5.2.3.
namespace scn::rccl {

// clang-format off
#define SCN_HIP_CALLS(X)                                                   \
  X(GetDeviceCount, int*)                                                  \
  X(DriverGetVersion, int*)                                                \
  X(DeviceGetName, char*, int, int)                                        \
  X(DeviceGetPCIBusId, char*, int, int)                                    \
  X(DeviceTotalMem, std::size_t*, int)                                     \
  X(DeviceGetAttribute, int*, int, int)                                    \
  X(HostMalloc, void**, std::size_t, unsigned)                             \
  X(HostFree, void*)                                                       \
  X(ModuleLoadData, void**, const void*)                                   \
  X(ModuleGetFunction, void**, void*, const char*)                         \
  X(ModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    StreamHandle, void**, void**)
// clang-format on

inline constexpr int kMultiprocessorCount = 63;
inline constexpr unsigned kPortableAndCoherent = 0x40000001;

}  // namespace scn::rccl
