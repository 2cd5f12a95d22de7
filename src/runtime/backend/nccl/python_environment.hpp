#pragma once

#include <filesystem>
#include <optional>

namespace scn::nccl {

/// The libnccl.so.2 of the Python environment whose programs are in the folder `bin`. That is pip's
/// nvidia-nccl, which comes with PyTorch and JAX, or conda's nccl.
std::optional<std::filesystem::path> nccl_of_python_environment(const std::filesystem::path& bin);

}  // namespace scn::nccl
