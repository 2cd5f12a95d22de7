#pragma once

#include "runtime/backend/nccl_api/kernels.hpp"

// What cudaLaunchKernel takes for a kernel. nvcc reads this file as C++17.
namespace scn::nccl {

const void* address_of(Kernel kernel);

/// One of a module that is not loaded before its first launch. Each of 32 ranks has its own, in case they
/// share a GPU.
const void* unloaded_kernel(int rank);

}  // namespace scn::nccl
