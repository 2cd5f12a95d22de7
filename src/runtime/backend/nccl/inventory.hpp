#pragma once

#include "runtime/backend/stack.hpp"

namespace scn::nccl {

/// Throws Unavailable, with the cause, if CUDA shows no GPU.
int count_gpus();

/// The host, the driver and the GPUs. It creates no CUDA context. What only NVML knows is left out without
/// it.
Stack describe_machine();

}  // namespace scn::nccl
