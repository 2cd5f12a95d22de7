#include "scenarios/model/observed.hpp"

namespace scn {
namespace {

using State = DeadlockSearch::State;
using Progress = ThreadProgress::State;

bool takes_time(const Step& step) {
  return is_transfer(step.op) || is_copy(step.op) || step.op == Op::kernel || step.op == Op::flag_wait;
}

}  // namespace

ObservedMoments::ObservedMoments(const Analysis& analysis, const Observation& observation)
    : known(analysis.graph.size(), State::unknown), analysis_(analysis), graph_(analysis.graph) {
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) {
    observe(rank, observation.at(static_cast<std::size_t>(rank)));
    find_heads(rank);
  }
}

void ObservedMoments::observe(int rank, const std::vector<ThreadProgress>& threads) {
  const auto& steps = analysis_.program.steps_of(rank);
  const ThreadProgress not_started;
  const auto progress_of = [&](const Step& step) -> const ThreadProgress& {
    return step.thread < threads.size() ? threads[step.thread] : not_started;
  };
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    const ThreadProgress& progress = progress_of(step);
    const Call call{rank, index};
    if (progress.state == Progress::not_started) continue;
    if (progress.state == Progress::ended || index < progress.step) {
      known[graph_.entered(call)] = known[graph_.returned(call)] = State::comes;
      // A thread may be reported ended without anything being known of its streams.
      if (step.op != Op::finish) infer_from(graph_.returned(call), rank);
    } else if (index == progress.step && progress.state == Progress::in_call) {
      known[graph_.entered(call)] = State::comes;
      in_calls.push_back(call);
    }
    if (runs_on_stream(step) && step.stream < progress.finished_below.size() &&
        step.launched_by < progress.finished_below[step.stream]) {
      known[graph_.finished(call)] = State::comes;
      infer_from(graph_.finished(call), rank);
    }
  }
}

void ObservedMoments::find_heads(int rank) {
  const auto& steps = analysis_.program.steps_of(rank);
  std::map<std::pair<ThreadId, StreamId>, std::vector<Call>> by_lane;
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (!runs_on_stream(step) || !takes_time(step) || step.launched_by == kNoStep ||
        done(graph_.finished({rank, index})) || !done(graph_.returned({rank, step.launched_by}))) {
      continue;
    }
    std::vector<Call>& head = by_lane[{step.thread, step.stream}];
    if (head.empty() || steps[head[0].step].launched_by == step.launched_by) head.push_back({rank, index});
  }
  for (auto& entry : by_lane) heads.push_back(std::move(entry.second));
}

/// What a past moment was sure to wait for on its own GPU is past too.
void ObservedMoments::infer_from(Node past, int rank) {
  for (open_.assign(1, past); !open_.empty();) {
    const Node node = open_.back();
    open_.pop_back();
    graph_.each_edge(node, [&](const WaitGraph::Edge& edge) {
      const Node next = edge.to;
      if (edge.certain == 0 || edge.rule() == Rule::graph || done(next) || graph_.on_host(next) ||
          graph_.is_absence(next) || graph_.owner(next).rank != rank)
        return;
      known[next] = State::comes;
      open_.push_back(next);
    });
  }
}

}  // namespace scn
