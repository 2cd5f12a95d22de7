#include "runtime/backend/registry/registry.hpp"

namespace scn {

std::unique_ptr<Backend> make_backend(BackendKind kind, const BackendOptions& options) {
  switch (kind) {
    case BackendKind::sim: return make_sim_backend(options);
    case BackendKind::rccl: return make_rccl_backend(options);
    case BackendKind::hccl: return make_hccl_backend(options);
    case BackendKind::nccl: break;
  }
#ifdef SCN_HAVE_CUDA
  return make_nccl_backend(options);
#else
  throw Unavailable("this binary was built without a CUDA toolkit, so it has no NCCL backend");
#endif
}

}  // namespace scn
