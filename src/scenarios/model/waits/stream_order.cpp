#include "scenarios/model/waits/stream_order.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace scn {
namespace {

/// About 1,000 pending launches have been seen to block, and a step may take several.
constexpr std::size_t kQueueDepth = 256;

int hardware_queues(const Program& program) {
  const auto found = program.environment.find(kQueuesVariable);
  return found == program.environment.end()
             ? kDefaultQueues
             : static_cast<int>(std::strtol(found->second.c_str(), nullptr, 10));
}

std::uint64_t bit(StreamId stream) { return 1ULL << (stream % 64U); }

template <class Visit>
void each_stream(std::uint64_t streams, Visit visit) {
  for (; streams != 0; streams &= streams - 1) visit(static_cast<StreamId>(std::countr_zero(streams)));
}

}  // namespace

StreamOrder::StreamOrder(Analysis& analysis, int rank)
    : analysis_(&analysis),
      graph_(&analysis.graph),
      lanes_(analysis.program.streams.size()),
      ends_(lanes_.size()) {
  const int queues = hardware_queues(analysis.program);
  if (static_cast<int>(lanes_.size()) <= queues) return;
  std::uint64_t used = 0;
  for (const Step& step : analysis.program.steps_of(rank))
    used |= runs_on_stream(step) ? bit(step.stream) : 0;
  shares_queues_ = std::popcount(used) > queues;
}

void StreamOrder::follow_legacy(Node waiter, StreamId stream, bool certain) {
  const auto& streams = analysis_->program.streams;
  if (streams[stream].kind == StreamKind::non_blocking) return;
  for (std::size_t other = 0; other < streams.size(); ++other) {
    if (streams[other].kind != StreamKind::non_blocking &&
        (stream == kLegacyStream) != (other == kLegacyStream)) {
      graph_->add(waiter, lanes_[other].tail, Rule::legacy_stream, certain);
    }
  }
}

void StreamOrder::follow(Node start, StreamId stream, Rule rule) {
  if (shares_queues_) graph_->may_wait(start, latest_, Rule::hardware_queue);
  follow_legacy(start, stream, true);
  graph_->must_wait(start, lanes_[stream].tail, rule);
}

void StreamOrder::append(Call call, StreamId stream, Node end) {
  Lane& lane = lanes_[stream];
  latest_ = lane.tail = end;
  lane.used = true;
  if (analysis_->step(call).replayed) return;
  if (lane.queued.size() >= kQueueDepth) {
    const Node launch = analysis_->launch(call);
    // A call that waits for its own work has launched it on entry.
    const Node waiter = launch == graph_->entered(call) ? graph_->returned(call) : launch;
    graph_->may_wait(waiter, lane.queued[lane.queued.size() - kQueueDepth], Rule::launch_queue);
  }
  lane.queued.push_back(end);
}

void StreamOrder::queue(Call call) {
  const Step& step = analysis_->step(call);
  const Node start = graph_->started(call);
  graph_->must_wait(graph_->finished(call), start, Rule::same_launch);
  if (step.op == Op::stream_wait) wait_for_event(start, step.object);
  if (is_one_sided(step.op)) {
    const Node before = std::exchange(latest_nccl_, graph_->finished(call));
    if (before != lanes_[step.stream].tail) graph_->may_wait(start, before, Rule::overlap);
  }
  follow(start, step.stream, Rule::stream_order);
  graph_->must_wait(start, analysis_->launch(call), Rule::launch);
  append(call, step.stream, graph_->finished(call));
  if (step.op == Op::event_record) events_[step.object] = {graph_->finished(call), true};
}

Node StreamOrder::all_finished(std::span<const Call> calls) {
  if (calls.size() == 1) return graph_->finished(calls[0]);
  const Node all = graph_->junction(std::ranges::max(calls));
  for (const Call call : calls) graph_->must_wait(all, graph_->finished(call), Rule::same_launch);
  return all;
}

/// Returns the end of the communicator's part of the group.
Node StreamOrder::queue_comm(std::span<const Call> calls, Node earlier_in_group) {
  const Step& first = analysis_->step(calls[0]);
  const Node start = graph_->started(calls[0]);
  std::uint64_t streams = 0;
  std::size_t collectives = 0;
  for (const Call call : calls) {
    streams |= bit(analysis_->step(call).stream);
    collectives += is_collective(analysis_->step(call).op) ? 1 : 0;
    graph_->must_wait(graph_->finished(call), graph_->started(call), Rule::same_launch);
    if (call != calls[0]) graph_->must_wait(graph_->started(call), start, Rule::same_launch);
  }
  if (collectives > 0 && collectives < calls.size()) {
    const Node collectives_end = all_finished(calls.first(collectives));
    for (const Call p2p : calls.subspan(collectives))
      graph_->may_wait(graph_->started(p2p), collectives_end, Rule::group_order);
  }
  // A lone rank's collective is a plain copy, and an empty one may be dropped: neither is sure to keep order.
  const bool real = analysis_->program.comms[first.comm].size() > 1 &&
                    (collectives < calls.size() ||
                     std::ranges::any_of(calls, [&](Call call) { return analysis_->step(call).count > 0; }));
  const Node tail = lanes_[first.stream].tail;
  if (earlier_in_group != kNoNode) {
    graph_->may_wait(start, earlier_in_group, Rule::group_order);
  } else if (latest_nccl_ != tail) {
    graph_->may_wait(start, latest_nccl_, Rule::overlap);
  }
  if (const Node before = latest_on(first.comm); real && before != tail)
    graph_->must_wait(start, before, Rule::comm_order);
  const CommId owner = resource_owner(analysis_->program, first.comm);
  if (const auto shared = families_.find(owner);
      real && shared != families_.end() && shared->second != tail && shared->second != latest_on(first.comm))
    graph_->may_wait(start, shared->second, Rule::split_share);
  each_stream(streams, [&](StreamId stream) {
    follow(start, stream, stream == first.stream ? Rule::stream_order : Rule::joined_streams);
  });
  graph_->must_wait(start, analysis_->launch(calls[0]), Rule::launch);

  const Node end = latest_nccl_ = all_finished(calls);
  if (real) comms_[first.comm] = end;
  if (real && !analysis_->program.comms[owner].config.empty()) families_[owner] = end;
  if (!std::has_single_bit(streams)) {
    for (const Call call : calls) analysis_->joined_ends[call] = end;
  }
  each_stream(streams, [&](StreamId stream) {
    const Node other = std::exchange(ends_[stream], end);
    if (other == kNoNode) return;
    ends_[stream] = graph_->junction(analysis_->launcher(calls[0]));
    for (const Node part : {other, end}) graph_->must_wait(ends_[stream], part, Rule::same_launch);
  });
  return end;
}

void StreamOrder::queue_group(std::span<const Call> transfers) {
  std::ranges::fill(ends_, kNoNode);
  Node earlier = kNoNode;
  for (auto rest = transfers; !rest.empty();) {
    const CommId comm = analysis_->step(rest[0]).comm;
    const auto end =
        std::ranges::find_if(rest, [&](Call call) { return analysis_->step(call).comm != comm; });
    earlier = queue_comm({rest.begin(), end}, earlier);
    rest = {end, rest.end()};
  }
  for (std::size_t stream = 0; stream < ends_.size(); ++stream) {
    if (ends_[stream] != kNoNode) append(transfers[0], static_cast<StreamId>(stream), ends_[stream]);
  }
}

void StreamOrder::wait_for_stream(Node waiter, StreamId stream) {
  follow_legacy(waiter, stream, false);
  graph_->must_wait(waiter, std::exchange(lanes_[stream].tail, kNoNode), Rule::stream_sync);
  lanes_[stream].queued.clear();
}

void StreamOrder::wait_for_gpu(Node waiter, Rule rule, bool certain) {
  for (std::size_t stream = 0; stream < lanes_.size(); ++stream) {
    if (certain) {
      wait_for_stream(waiter, static_cast<StreamId>(stream));
    } else {
      graph_->may_wait(waiter, lanes_[stream].tail, rule);
    }
  }
}

void StreamOrder::wait_for_own_streams(Node waiter) {
  for (std::size_t stream = 0; stream < lanes_.size(); ++stream) {
    if (lanes_[stream].used) wait_for_stream(waiter, static_cast<StreamId>(stream));
  }
}

void StreamOrder::wait_for_event(Node waiter, ObjectId event) {
  if (const auto found = events_.find(event); found != events_.end())
    graph_->must_wait(waiter, found->second.record, Rule::event);
}

Node StreamOrder::latest_on(CommId comm) const {
  const auto found = comms_.find(comm);
  return found == comms_.end() ? kNoNode : found->second;
}

StreamOrder StreamOrder::for_helper() const {
  StreamOrder copy = *this;
  for (Lane& lane : copy.lanes_) lane.used = false;
  for (auto& entry : copy.events_) entry.second.own = false;
  return copy;
}

void StreamOrder::join(const StreamOrder& helper) {
  for (const auto& [id, event] : helper.events_) {
    if (event.own) events_.erase(id);
  }
}

}  // namespace scn
