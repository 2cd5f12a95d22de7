// Our kernels for AMD's GPUs.
// These few definitions replace HIP's headers, so that clang alone can compile the kernels.
#include <cstdint>

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

struct alignas(16) ulonglong2 {
  unsigned long long x, y;
};
struct Index {
  unsigned x;
};
#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})

__device__ inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
__device__ inline int min(int one, int other) { return one < other ? one : other; }
__device__ inline int max(int one, int other) { return one < other ? other : one; }
__device__ inline void atomicAdd(unsigned long long* sum, unsigned long long more) {
  __atomic_fetch_add(sum, more, __ATOMIC_RELAXED);
}
__device__ inline void atomicMax(unsigned long long* most, unsigned long long value) {
  __atomic_fetch_max(most, value, __ATOMIC_RELAXED);
}
__device__ inline void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

#include "runtime/backend/nccl_api/kernels.cuh"
