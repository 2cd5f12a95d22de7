#include "scenarios/blame/situation/sharing.hpp"

namespace scn {
namespace {

/// NCCL puts event nodes between the calls of such a graph. Its first launch was seen to wait for the other
/// ranks' kernels, in a program without NCCL too.
bool stands_in_graph_of_several_calls(const Program& program, const Position& position) {
  if (position.kind != Position::Kind::stream || position.step == kNoStep) return false;
  const auto& steps = program.steps_of(position.rank);
  const auto in_same_graph = [&](const Step& step) {
    return step.replayed && is_transfer(step.op) && step.launched_by == steps[position.step].launched_by;
  };
  return std::ranges::count_if(steps, in_same_graph) > 1;
}

/// Whether the position is a copy that has nothing of the program's to wait for.
bool stands_in_ready_copy(const Program& program, const Facts& facts, std::size_t index) {
  const Position& position = facts.positions[index];
  return position.kind != Position::Kind::not_reached && position.step != kNoStep &&
         is_copy(program.steps_of(position.rank)[position.step].op) &&
         std::ranges::count(facts.waits, index, &Wait::from) == 0;
}

/// Whether the position is a stream's unfinished work, with a copy queued behind it.
bool holds_up_copy(const Program& program, const Facts& facts, const Position& head) {
  if (head.kind != Position::Kind::stream || head.step == kNoStep) return false;
  const auto& steps = program.steps_of(head.rank);
  for (const Position& host : facts.positions) {
    if (host.rank != head.rank || host.kind != Position::Kind::host || host.step == kNoStep) continue;
    for (StepIndex index = head.step + 1; index <= host.step; ++index) {
      const Step& step = steps[index];
      if (is_copy(step.op) && step.stream == steps[head.step].stream &&
          step.thread == steps[host.step].thread)
        return true;
    }
  }
  return false;
}

}  // namespace

std::optional<SharingObstacle> find_sharing_obstacle(const ScenarioRun& run, const Facts& facts) {
  if (!run.overload.empty()) return {{SharingObstacle::Kind::overload}};
  for (const Position& position : facts.positions) {
    const auto shares_with = [&](int other) { return run.deployment.share_gpu(position.rank, other); };
    if (std::ranges::none_of(facts.positions, shares_with, &Position::rank)) continue;
    if (run.program.sets("CUDA_LAUNCH_BLOCKING", "1")) return {{SharingObstacle::Kind::launch_blocking}};
    if (stands_in_graph_of_several_calls(run.program, position))
      return {{SharingObstacle::Kind::graph_of_several_calls}};
  }
  for (std::size_t index = 0; index < facts.positions.size(); ++index) {
    if (!stands_in_ready_copy(run.program, facts, index)) continue;
    const Position& copy = facts.positions[index];
    for (const Position& head : facts.positions) {
      if (run.deployment.share_gpu(head.rank, copy.rank) && holds_up_copy(run.program, facts, head))
        return {{SharingObstacle::Kind::copies_in_one_queue, &copy, &head}};
    }
  }
  return std::nullopt;
}

}  // namespace scn
