#pragma once

#include <set>

#include "runtime/worker/messages.hpp"
#include "scenarios/program/program.hpp"

// Ranks that share a context must keep their streams on separate hardware queues, or one rank's kernel waits
// behind another's, which waits for it. The driver gives a stream a queue at its first launch, and may give
// the same one to two threads that launch at the same moment. It keeps streams apart that are launched on in
// turn and are all busy. So the ranks claim their queues in that way before the first step. An idle stream
// loses its queue once many other streams have been used, which NCCL does to connect or to make a window.
// Copies have queues of their own, and the same holds for them.
//
// A program with helper threads or non-blocking communicators has no moment at which nothing is queued, so
// its ranks cannot claim their queues again.
namespace scn {

/// Whether threads of this process run several ranks on one GPU.
bool shares_context(const Assignment& assignment);

/// The steps after which the ranks claim their queues again. These are the calls of warm_up and
/// window_register that all ranks make together, with nothing queued. A claim there adds no wait.
std::set<Call> plan_queue_claims(const Program& program);

/// Whether a copy may wait in a queue behind other work. NCCL makes such copies for a lone rank, with a
/// window, and for a graph.
bool may_queue_copies(const Program& program);

/// CUDA puts a much smaller host-to-device copy in a kernel queue.
inline constexpr std::uint64_t kClaimingCopyBytes = 256U << 10U;

}  // namespace scn
