#pragma once

#include "runtime/backend/nccl_api/runtime.hpp"

namespace scn::nccl {

Runtime& cuda_runtime();

/// Throws Unavailable, with the cause, if CUDA shows no GPU.
int count_gpus();

/// Describes the host, the driver and the GPUs, and creates no CUDA context.
/// Without NVML, the facts that only NVML knows are left out.
Stack describe_machine();

}  // namespace scn::nccl
