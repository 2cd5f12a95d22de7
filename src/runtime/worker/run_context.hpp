#pragma once

#include <functional>
#include <mutex>

#include "runtime/worker/barriers.hpp"
#include "runtime/worker/monitor.hpp"
#include "runtime/worker/payload/payload.hpp"
#include "runtime/worker/queue_claims.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {

/// What the ranks of one assignment in one process have in common.
struct RunContext {
  const Assignment& assignment;
  const Program& program;
  ProgressTable& table;
  Monitor& monitor;
  /// Tells the supervisor at once. Any thread may call it.
  std::function<void(const RankFault&)> report;
  /// Whether teardown destroys the communicators that are not kept, or leaves them to the process's end.
  bool destroys_comms = false;
  /// The world communicator, by rank, if the worker has made it ahead of time. Nothing has used it yet.
  std::vector<CommHandle> world;

  Payload payload{program, assignment.seed};
  Payload::Window window = program.buffers_from_nccl ? payload.window() : Payload::Window();
  RankBarriers barriers{table, assignment, program};
  bool claims_queues = shares_context(assignment) && !program.sets("CUDA_LAUNCH_BLOCKING", "1");
  bool claims_copy_queues = claims_queues && may_queue_copies(program);
  bool claims_legacy_queues =
      claims_queues && program.any_step([](const Step& step) { return step.stream == kLegacyStream; });
  std::set<Call> later_claims = claims_queues ? plan_queue_claims(program) : std::set<Call>();
  std::mutex claiming_queues;
  /// By ObjectId. They are polled, because a cancelled thread could not leave a wait for a mutex.
  std::vector<std::atomic_flag> locks = std::vector<std::atomic_flag>(program.objects.size());
  std::vector<std::vector<WarmUpRound>> warm_ups = plan_warm_ups(program);
};

/// The exception that is being handled, as a fault. Call it only inside a `catch`.
RankFault current_fault();

}  // namespace scn
