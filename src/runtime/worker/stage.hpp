#pragma once

#include <functional>

#include "runtime/worker/monitor.hpp"
#include "runtime/worker/payload.hpp"
#include "runtime/worker/scheduler.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {

/// What the ranks of one job in one process have in common.
struct Stage {
  const Job& job;
  const Program& program;
  Board& board;
  Monitor& monitor;
  /// Tells the supervisor at once. Any thread may call it.
  std::function<void(const RankFault&)> report;
  /// Whether teardown destroys the communicators that are not kept, or leaves them to the process's end.
  bool destroys_comms = false;
  /// By rank, if the worker has made it ahead of time. Nothing has used it.
  std::vector<CommHandle> world;

  Payload payload{program, job.seed};
  Scheduler scheduler{board, job};
  std::vector<std::vector<Rehearsal>> warm_ups = plan_warm_ups(program);
};

/// Says what went wrong with the exception that is being handled.
RankFault current_fault();

}  // namespace scn
