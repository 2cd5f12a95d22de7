// A file of its own, and so a module of its own, which CUDA does not load until one of these is launched.
#include <atomic>
#include <utility>

#include "runtime/backend/nccl/kernels.hpp"

namespace scn::nccl {
namespace {

template <std::size_t kNumber>
__global__ void unloaded() {}

template <std::size_t... kNumbers>
cudaError_t launch_next(std::index_sequence<kNumbers...> /*numbers*/, cudaStream_t stream) {
  static std::atomic<std::size_t> launches{0};
  void (*const kernels[])() = {unloaded<kNumbers>...};
  kernels[launches++ % sizeof...(kNumbers)]<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch_unloaded(cudaStream_t stream) {
  return launch_next(std::make_index_sequence<32>(), stream);
}

}  // namespace scn::nccl
