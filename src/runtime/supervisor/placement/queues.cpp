#include "runtime/supervisor/placement/placement.hpp"

#include <algorithm>
#include <bit>
#include <set>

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

}  // namespace

int streams_per_context(const Program& program, const Deployment& deployment) {
  std::map<std::pair<int, int>, int> by_context;
  int most = 0;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    int& streams = by_context[{deployment.process_of.at(rank), deployment.device_of.at(rank)}];
    most = std::max(most, streams += count_streams(program.steps_of(rank)));
  }
  return most;
}

int queues_for(int streams) {
  return std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(streams))), kDefaultQueues,
                    kMostQueues);
}

void Placement::choose_queues(int streams, int streams_later) {
  if (queue_limit != 0 && streams > queue_limit && overload.empty()) {
    overload = strformat("The ranks on one GPU use up to {} streams, and CUDA has {} for them.", streams,
                         counted(queue_limit, "hardware queue"));
  }
  if (queues == 0) return;
  queues = queues_for(streams);
  for (WorkerSpecs& of_pool : workers) {
    for (auto& [slot, worker] : of_pool) worker.queues = queues_for(streams_later);
  }
}

}  // namespace scn
