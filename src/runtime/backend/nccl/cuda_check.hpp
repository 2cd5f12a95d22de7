#pragma once

#include <cuda_runtime_api.h>

#include "runtime/backend/backend.hpp"

namespace scn::nccl {

inline cudaStream_t native(StreamHandle stream) { return reinterpret_cast<cudaStream_t>(stream); }
inline cudaEvent_t native(EventHandle event) { return reinterpret_cast<cudaEvent_t>(event); }
inline cudaGraphExec_t native(GraphHandle graph) { return reinterpret_cast<cudaGraphExec_t>(graph); }

template <class Handle>
Handle handle_of(const void* object) {
  return static_cast<Handle>(reinterpret_cast<std::uintptr_t>(object));
}

inline void check(cudaError_t code, const char* what) {
  if (code == cudaSuccess) return;
  cudaGetLastError();  // or the next kernel launch would report it again
  const bool capture = code >= cudaErrorStreamCaptureUnsupported && code <= cudaErrorStreamCaptureWrongThread;
  const auto kind = capture                             ? CallError::Kind::refused
                    : code == cudaErrorMemoryAllocation ? CallError::Kind::out_of_memory
                                                        : CallError::Kind::failed;
  throw CallError(kind, strformat("{}: {} ({})", what, cudaGetErrorString(code), cudaGetErrorName(code)));
}

}  // namespace scn::nccl
