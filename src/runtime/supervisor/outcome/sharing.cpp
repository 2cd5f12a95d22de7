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
  return std::nullopt;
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
