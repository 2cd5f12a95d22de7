#include "runtime/backend/nccl/kernel_addresses.hpp"
#include "runtime/backend/nccl_api/kernels.cuh"

namespace scn::nccl {

const void* address_of(Kernel kernel) {
#define SCN_ADDRESS(name) reinterpret_cast<const void*>(scn_##name),
  const void* const addresses[] = {SCN_KERNELS(SCN_ADDRESS)};
  return addresses[static_cast<int>(kernel)];
}

}  // namespace scn::nccl
