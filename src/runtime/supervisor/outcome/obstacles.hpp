#pragma once

#include "runtime/report/result.hpp"

namespace scn {

/// Sets the obstacle of a failure that NCCL or CUDA put down to the environment, in an error, in the worker's
/// log or in `more_log`. A case that the environment forbids outright becomes a skip. `has_peer_processes`
/// says that a launcher started further supervisors.
void excuse_environment(Result& result, const Stack& stack, bool has_peer_processes,
                        std::string_view more_log = {});

}  // namespace scn
