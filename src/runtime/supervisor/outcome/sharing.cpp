#include "runtime/supervisor/outcome/sharing.hpp"

namespace scn {
namespace {

struct Excuse {
  std::string why;
  std::string fix = "Give each rank its own GPU, or run with --layout processes.";
};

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
bool stands_in_ready_copy(const Program& program, const Diagnosis& diagnosis, std::size_t index) {
  const Position& position = diagnosis.positions[index];
  return position.kind != Position::Kind::not_reached && position.step != kNoStep &&
         is_copy(program.steps_of(position.rank)[position.step].op) &&
         std::ranges::count(diagnosis.waits, index, &Wait::from) == 0;
}

/// Whether the position is a stream's unfinished work, with a copy queued behind it.
bool holds_up_copy(const Program& program, const Diagnosis& diagnosis, const Position& head) {
  if (head.kind != Position::Kind::stream || head.step == kNoStep) return false;
  const auto& steps = program.steps_of(head.rank);
  for (const Position& host : diagnosis.positions) {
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

std::optional<Excuse> find_copy_excuse(const Program& program, const Placement& placement,
                                       const Diagnosis& diagnosis) {
  for (std::size_t index = 0; index < diagnosis.positions.size(); ++index) {
    if (!stands_in_ready_copy(program, diagnosis, index)) continue;
    const Position& copy = diagnosis.positions[index];
    for (const Position& head : diagnosis.positions) {
      if (head.rank == copy.rank || placement.ranks[head.rank] != placement.ranks[copy.rank]) continue;
      if (!holds_up_copy(program, diagnosis, head)) continue;
      return Excuse{
          strformat("Rank {}'s copy (line {}) may be in one hardware queue with a copy of rank {}'s, which "
                    "waits for line {}.",
                    copy.rank, copy.line, head.rank, head.line)};
    }
  }
  return std::nullopt;
}

std::optional<Excuse> find_excuse(const Program& program, const Placement& placement, const Hang& hang) {
  if (!placement.overload.empty()) {
    return Excuse{
        placement.overload,
        strformat("Use fewer ranks to a GPU, and leave NCCL_MAX_CTAS and {} unset.", kQueuesVariable)};
  }
  for (const Position& position : hang.diagnosis.positions) {
    const bool shares_context = std::ranges::count(placement.ranks, placement.ranks[position.rank]) > 1;
    if (!shares_context) continue;
    if (program.sets("CUDA_LAUNCH_BLOCKING", "1"))
      return Excuse{"With CUDA_LAUNCH_BLOCKING=1, a launch may wait for every kernel of its context."};
    if (stands_in_graph_of_several_calls(program, position))
      return Excuse{
          "The first launch of a graph with several NCCL calls may wait for every kernel of its context."};
  }
  return find_copy_excuse(program, placement, hang.diagnosis);
}

}  // namespace

void excuse_sharing(const Program& program, const Placement& placement, Stall& stall) {
  Diagnosis& diagnosis = stall.hang.diagnosis;
  if (stall.frozen || stall.hang.phase == Phase::set_up || diagnosis.cause != Cause::platform) return;
  const std::optional<Excuse> excuse = find_excuse(program, placement, stall.hang);
  if (!excuse) return;
  diagnosis.cause = Cause::sharing;
  diagnosis.explanation =
      "The ranks may be in each other's way on the GPU that they share, so this hang does not show a "
      "fault.\n" +
      excuse->why;
  diagnosis.fix = excuse->fix;
  diagnosis.see = diagnosis.basis = "";
}

}  // namespace scn
