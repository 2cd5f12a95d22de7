#pragma once

#include "runtime/backend/backend.hpp"

namespace scn {

/// Throws Unavailable; or InputError if `nccl_path` is given and is not a usable library.
std::unique_ptr<Backend> make_backend(BackendKind kind, const BackendOptions& options);

}  // namespace scn
