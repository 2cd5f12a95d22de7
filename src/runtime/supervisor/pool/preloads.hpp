#pragma once

#include "scenarios/program/program.hpp"

// NCCL calls some of its own functions by name. If another NCCL was loaded first, that one gets those calls,
// and takes the communicators for corrupt.
namespace scn {

/// The variables under which a child process has no preloaded NCCL: this process's LD_PRELOAD, less the
/// libraries that are NCCL or that need it. Empty if there are none.
Environment without_preloaded_nccl();

}  // namespace scn
