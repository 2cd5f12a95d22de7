#pragma once

#include <optional>

#include "scenarios/program/program.hpp"

// An NCCL kernel holds a multiprocessor for each of its CTAs (thread blocks) until its peers have run. On a
// shared GPU, the kernels of a rank that is ahead can take every multiprocessor.
// The kernels of its peers then never start.
namespace scn {

/// The most NCCL kernels that one rank can have running: one to a communicator, and one to a stream.
int kernels_per_rank(const Program& program);

/// The most CTAs that NCCL gives a kernel.
inline constexpr int kMostCtas = 64;

/// The most CTAs that each kernel may have, so that the last of `kernels` still finds room on the GPU. It is
/// a power of two up to kMostCtas, or 0 if the GPU has too few multiprocessors for any.
int ctas_that_fit(int kernels, int multiprocessors);

/// The value of NCCL_MAX_CTAS for `ranks` on one GPU, or nullopt if they need no limit.
std::optional<int> cta_limit(int ranks, int kernels_per_rank, int multiprocessors);

}  // namespace scn
