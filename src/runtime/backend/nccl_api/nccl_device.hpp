#pragma once

#include "runtime/backend/nccl_api/library.hpp"
#include "runtime/backend/nccl_api/runtime.hpp"

namespace scn::nccl {

/// The runtime must outlive the device.
std::unique_ptr<Device> open_device(Runtime& runtime, std::shared_ptr<const Library> library, int world_rank,
                                    int gpu);

/// For devices from open_device().
std::vector<CommHandle> init_all(const Library& library, std::span<Device* const> devices);

}  // namespace scn::nccl
