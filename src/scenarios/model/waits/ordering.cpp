
#include <optional>
#include <utility>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {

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
