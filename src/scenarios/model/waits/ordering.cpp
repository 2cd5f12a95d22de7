
#include <optional>
#include <utility>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {
namespace {

/// Whether streams and events alone put the later step behind the earlier one. The wait graph cannot tell,
/// since it also has NCCL's own order of a communicator's work.
bool streams_put_in_order(const std::vector<Step>& steps, StepIndex earlier, StepIndex later) {
  std::set<StreamId> streams{steps[earlier].stream};
  std::set<ObjectId> events;
  for (const Step& step : std::span(steps).subspan(earlier, later - earlier)) {
    if (step.op == Op::event_record) events.erase(step.object);
    if (step.op == Op::event_record && streams.contains(step.stream)) events.insert(step.object);
    if (step.op == Op::stream_wait && events.contains(step.object)) streams.insert(step.stream);
  }
  return streams.contains(steps[later].stream);
}

}  // namespace

/// Searches the rank's own certain waits. Another rank can only tell that the step has started.
bool AfterStep::holds_for(Node node) {
  known_[graph_.finished(step_)] = true;
  std::vector<std::pair<Node, std::uint32_t>> path{{node, graph_.first_edge(node)}};
  while (!path.empty()) {
    std::uint32_t& cursor = path.back().second;
    if (cursor == 0) {
      path.pop_back();
      continue;
    }
    const WaitGraph::Edge& edge = graph_.edge(cursor);
    cursor = edge.next;
    const Node next = edge.to;
    const Call owner = graph_.owner(next);
    if (edge.certain == 0 || owner.rank != step_.rank || owner.step < step_.step) continue;
    const auto [entry, added] = known_.emplace(next, false);
    if (entry->second) {
      for (const auto& visited : path) known_[visited.first] = true;
      return true;
    }
    if (added) path.emplace_back(next, graph_.first_edge(next));
  }
  return false;
}

void find_early_deregistrations(Analysis& analysis) {
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) {
    const auto& steps = analysis.program.steps_of(rank);
    if (std::ranges::none_of(steps, deregisters, &Step::op)) continue;
    // A communicator's transfers end in order, and so do its one-sided calls.
    std::map<std::pair<CommId, bool>, StepIndex> latest;
    bool found = false;
    for (StepIndex index = 0; index < steps.size() && !found; ++index) {
      const Step& step = steps[index];
      if (uses_comm(step.op) && runs_on_stream(step) && step.count != 0)
        latest[{step.comm, is_one_sided(step.op)}] = index;
      for (const bool one_sided : {false, true}) {
        if (found || !deregisters(step.op) || !latest.contains({step.comm, one_sided})) continue;
        const Call work{rank, latest.at({step.comm, one_sided})};
        found = !AfterStep(analysis.graph, work).holds_for(analysis.graph.entered({rank, index}));
        if (found) analysis.findings.push_back({Rule::early_deregistration, {{rank, index}, work}});
      }
      if (deregisters(step.op))
        std::erase_if(latest, [&](const auto& entry) { return entry.first.first == step.comm; });
    }
  }
}

void find_mixed_graphs(Analysis& analysis) {
  const Program& program = analysis.program;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    if (program.setting(rank, "NCCL_GRAPH_MIXING_SUPPORT") != "0") continue;
    const auto& steps = program.steps_of(rank);
    std::map<CommId, StepIndex> latest_replay;
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (!is_transfer(step.op) || step.captured || step.launched_by == kNoStep) continue;
      const CommId comm = resource_owner(program, step.comm);
      const auto replay = latest_replay.find(comm);
      if (replay != latest_replay.end() && steps[replay->second].launched_by != step.launched_by) {
        // A graph may queue up behind another. Any other call must not even be made until that has ended.
        const Call launch{rank, step.launched_by};
        const bool waits = step.replayed && streams_put_in_order(steps, replay->second, index);
        if (!waits &&
            !AfterStep(analysis.graph, {rank, replay->second}).holds_for(analysis.graph.entered(launch))) {
          analysis.findings.push_back({Rule::mixed_graphs, {{rank, index}, {rank, replay->second}}});
          break;
        }
        latest_replay.erase(replay);
      }
      if (step.replayed) latest_replay[comm] = index;
    }
  }
}

void find_stale_reads(Analysis& analysis) {
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) {
    const auto& steps = analysis.program.steps_of(rank);
    std::optional<AfterStep> after;
    StepIndex producer = kNoStep;
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (step.input == kNoStep || step.replayed || step.count == 0 || step.launched_by == kNoStep) continue;
      const Step& source = steps[step.input];
      const bool behind_it = source.stream == step.stream && source.launched_by < step.launched_by;
      if (behind_it) continue;
      if (std::exchange(producer, step.input) != step.input)
        after.emplace(analysis.graph, Call{rank, producer});
      if (after && !after->holds_for(analysis.graph.started({rank, index}))) {
        analysis.findings.push_back({Rule::stale_read, {{rank, index}, {rank, producer}}});
        break;
      }
    }
  }
}

}  // namespace scn
