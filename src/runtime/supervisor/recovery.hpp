#pragma once

#include "runtime/supervisor/outcome/attempt.hpp"
#include "runtime/supervisor/placement/placement.hpp"

// A worker can recover from a program that is faulty on purpose, which is much faster than starting another.
// It stops the program's communicators, waits for its threads and its GPUs, and makes new communicators.
// It frees nothing, because a free would wait for the next case's kernels.
//
// These rules keep one case from spoiling another:
// - A correct case never gets a recovered worker.
// - A failure in a recovered worker does not count, nor does a hang that the rules cannot explain. A fresh
//   worker runs the case again.
// - After any other fault, the worker is killed.
namespace scn {

/// Whether the worker is likely to recover from whatever this program does.
bool can_recover(const Program& program, Verdict expect, const Placement& placement,
                 const RunOptions& options);

/// False after a crash, a fault before the steps, or a hang that the rules cannot explain.
bool leaves_worker_sound(const Attempt& attempt);

/// How long NCCL's own threads may still disturb another program, once the worker has recovered.
Duration time_to_settle(const Placement& placement, BackendKind backend);

}  // namespace scn
