#pragma once

#include "runtime/backend/sim/device.hpp"

// What the stand-in driver offers the stand-in NCCL.
namespace stand_in {

int current_gpu();

/// Runs the call with the GPU current. Returns whether it succeeded, and prints why not.
bool attempt(int gpu, const std::function<void(scn::sim::SimDevice&)>& call);

/// Stream 0 is the legacy one.
inline scn::StreamHandle stream_at(const void* handle) {
  return scn::StreamHandle{handle == nullptr ? 1 : reinterpret_cast<std::uintptr_t>(handle)};
}

}  // namespace stand_in
