// A file of its own, and so a module of its own, which CUDA does not load until one of these is launched.
#include <utility>

#include "runtime/backend/nccl/kernel_addresses.hpp"

namespace scn::nccl {
namespace {

template <std::size_t kNumber>
__global__ void unloaded() {}

template <std::size_t... kNumbers>
const void* pick(std::index_sequence<kNumbers...> /*numbers*/, int rank) {
  void (*const kernels[])() = {unloaded<kNumbers>...};
  return reinterpret_cast<const void*>(kernels[rank % sizeof...(kNumbers)]);
}

}  // namespace

const void* unloaded_kernel(int rank) { return pick(std::make_index_sequence<32>(), rank); }

}  // namespace scn::nccl
