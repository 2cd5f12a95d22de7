#include "gpu/plain_read.hpp"

namespace scn {
namespace {

constexpr int kThreads = 256;
constexpr int kLoads = 4;

__device__ unsigned sink;

__global__ void read_all(const uint4* data) {
  unsigned seen = 0;
#pragma unroll
  for (int load = 0; load < kLoads; ++load) {
    const uint4 value = data[(std::size_t{blockIdx.x} * kLoads + load) * kThreads + threadIdx.x];
    seen ^= value.x ^ value.y ^ value.z ^ value.w;
  }
  // Hardly ever true, but the compiler must keep the loads.
  if (seen == 0x12345678) sink = seen;
}

}  // namespace

void launch_plain_read(const void* data, std::size_t bytes, std::uintptr_t stream) {
  read_all<<<bytes / (sizeof(uint4) * kThreads * kLoads), kThreads, 0,
             reinterpret_cast<cudaStream_t>(stream)>>>(static_cast<const uint4*>(data));
}

}  // namespace scn
