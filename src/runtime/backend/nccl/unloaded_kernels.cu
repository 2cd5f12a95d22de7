// A file of its own, and so a module of its own, which CUDA does not load until one of these is launched.

#include "runtime/backend/nccl/kernels.hpp"

namespace scn::nccl {
namespace {

template <std::size_t kNumber>
__global__ void unloaded() {}

template <std::size_t... kNumbers>
cudaError_t launch_one(std::index_sequence<kNumbers...> /*numbers*/, int rank, cudaStream_t stream) {
  void (*const kernels[])() = {unloaded<kNumbers>...};
  kernels[rank % sizeof...(kNumbers)]<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

}  // namespace

cudaError_t launch_unloaded(int rank, cudaStream_t stream) {
  return launch_one(std::make_index_sequence<32>(), rank, stream);
}

}  // namespace scn::nccl
