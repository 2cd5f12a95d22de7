#include "runtime/supervisor/placement/placement.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

#include "runtime/worker/queue_claims.hpp"

namespace scn {
namespace {

int count_streams(const std::vector<Step>& steps) {
  std::set<StreamId> streams;
  std::set<CommId> comms;
  bool graphs = false;
  for (const Step& step : steps) {
    if (runs_on_stream(step)) streams.insert(step.stream);
    if (is_transfer(step.op)) comms.insert(step.comm);
    graphs |= step.op == Op::graph_launch;
  }
  // A rank with no transfer of its own still takes part in warm_up. NCCL connects on one more stream, which
  // a slow rank may still have work on when the others launch.
  return std::max(2, static_cast<int>(streams.size() + comms.size())) + (graphs ? 2 : 1);
}

int round_up(int streams, int fewest) {
  return std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(streams))), fewest, kMostQueues);
}

}  // namespace

Queues queues_needed(const Program& program, const Deployment& deployment) {
  std::map<std::pair<int, int>, int> by_context;
  int most = 0;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    int& streams = by_context[{deployment.process_of.at(rank), deployment.device_of.at(rank)}];
    most = std::max(most, streams += count_streams(program.steps_of(rank)));
  }
  return {most, may_queue_copies(program) ? std::max(most, kDefaultQueues) : 0};
}

Queues queues_for(Queues needs) {
  constexpr int kFewestCopyQueues = 4;
  return {round_up(needs.kernels, kDefaultQueues), round_up(needs.copies, kFewestCopyQueues)};
}

Environment queue_settings(Queues queues) {
  Environment settings;
  if (queues.kernels > kDefaultQueues) settings[kQueuesVariable] = std::to_string(queues.kernels);
  if (queues.copies != queues.kernels && std::getenv(kCopyQueuesVariable) == nullptr)
    settings[kCopyQueuesVariable] = std::to_string(queues.copies);
  return settings;
}

void Placement::choose_queues(Queues needs, Queues needs_later) {
  if (queue_limit != 0 && needs.kernels > queue_limit && overload.empty()) {
    overload = strformat("The ranks on one GPU use up to {} streams, and CUDA has {} for them.",
                         needs.kernels, counted(queue_limit, "hardware queue"));
  }
  if (queues == Queues()) return;
  queues = queues_for(needs);
  for (WorkerSpecs& of_pool : workers) {
    for (auto& [slot, worker] : of_pool) worker.queues = queues_for(needs_later);
  }
}

}  // namespace scn
