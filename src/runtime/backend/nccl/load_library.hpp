#pragma once

#include "runtime/backend/nccl_api/library.hpp"

namespace scn::nccl {

/// What `--nccl` names: a file, or a folder that holds libnccl.so.2. If `path` is empty, it is the loader's
/// own, or else that of the Python environment that holds this program. Throws InputError, or Unavailable if
/// there is none.
std::unique_ptr<Library> load_library(const std::string& path);

/// A copy with its own state, which takes its host's identity from the environment variable `variable`.
/// NCCL before 2.30 refuses two ranks on one GPU, unless it believes them to be on different hosts.
std::unique_ptr<Library> load_copy(const Library& original, const std::string& variable);

/// A copy's variable replaces this name in its code, and so must be as long.
inline constexpr std::string_view kHostIdVariable = "NCCL_HOSTID";

}  // namespace scn::nccl
