#pragma once

#include "runtime/backend/nccl_api/runtime.hpp"

namespace scn::nccl {

Runtime& cuda_runtime();

/// Throws Unavailable, with the cause, if CUDA shows no GPU.
int count_gpus();

/// The host, the driver and the GPUs. It creates no CUDA context. What only NVML knows is left out without
/// it.
Stack describe_machine();

}  // namespace scn::nccl
