#include "scenarios/model/hazards/hazards.hpp"

#include <algorithm>
#include <set>

#include "scenarios/model/waits/implicit_sync.hpp"

namespace scn {
namespace {

bool affects_others(const Step& step) {
  return uses_comm(step.op) || step.op == Op::group_end || meets_on_host(step.op) ||
         step.op == Op::flag_set || step.op == Op::unlock || step.op == Op::thread_start ||
         step.op == Op::graph_launch || step.op == Op::graph_destroy || step.thread != kMainThread;
}

bool any_share_gpu(const Analysis& analysis) {
  const std::vector<int>& devices = analysis.deployment.device_of;
  std::set<std::pair<int, int>> contexts;
  for (int rank = 0; rank < analysis.program.ranks() && !devices.empty(); ++rank) {
    if (!contexts.emplace(analysis.process_of(rank), devices[rank]).second) return true;
  }
  return false;
}

bool creates_with_everyone(const Program& program, const Step& step, bool sharing) {
  const auto has_everyone = [&](CommId comm) {
    return comm != kNoComm && program.comms[comm].size() == program.ranks();
  };
  if (step.op != Op::comm_split) return step.op == Op::comm_init && has_everyone(step.comm);
  // The parts of a split are ready at different times, which matters where ranks share a GPU.
  return has_everyone(sharing ? step.object : step.comm);
}

/// How many of those calls every rank makes before anything can spin.
/// Most programs begin so, and need no sweep.
std::ptrdiff_t quiet_creations(const Program& program, bool sharing) {
  std::ptrdiff_t fewest = program.threads.size() > 1 ? 0 : PTRDIFF_MAX;
  for (const auto& steps : program.steps) {
    fewest = std::min(
        fewest, std::count_if(steps.begin(), std::ranges::find_if(steps, can_spin), [&](const Step& step) {
          return creates_with_everyone(program, step, sharing);
        }));
  }
  return fewest;
}

}  // namespace

std::vector<HazardCandidate> hazard_candidates(const Analysis& analysis) {
  const Program& program = analysis.program;
  const bool helpers = program.threads.size() > 1;
  const bool sharing = any_share_gpu(analysis);
  if (analysis.deployment.layout != Layout::threads && !helpers) return {};
  std::set<Call> connecting;
  const bool copies = program.any_step(is_pageable_copy);
  if (copies || program.sets("NCCL_SET_STACK_SIZE", "0")) {
    connecting.insert(analysis.connecting.begin(), analysis.connecting.end());
  }
  const bool locks = program.any_step([&](const Step& step) {
    return stalls_launches(program, step) || (sharing && is_captured_transfer(step));
  });
  const bool launches_block = program.sets("CUDA_LAUNCH_BLOCKING", "1");
  const std::ptrdiff_t quiet = quiet_creations(program, sharing);
  std::vector<HazardCandidate> candidates;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const auto& steps = program.steps_of(rank);
    const auto idle =
        static_cast<StepIndex>(steps.rend() - std::find_if(steps.rbegin(), steps.rend(), affects_others));
    std::map<ThreadId, HazardCandidate> threads;
    const auto thread_of = [&](const Step& step) -> HazardCandidate& {
      return threads.try_emplace(step.thread, HazardCandidate{rank, step.thread, {}, {}}).first->second;
    };
    std::ptrdiff_t creations = 0;
    for (StepIndex index = 0; index < idle; ++index) {
      const Step& step = steps[index];
      if (creates_with_everyone(program, step, sharing) && creations++ < quiet) continue;
      if (locks && runs_on_stream(step) && step.launched_by != kNoStep)
        thread_of(step).launches.push_back(step.launched_by);
      const auto rule = implicit_sync(program, step);
      const bool connects = !connecting.empty() && connecting.contains({rank, index});
      const bool uses_stream =
          (helpers ||
           (sharing && (launches_block || program.streams[step.stream].kind != StreamKind::non_blocking))) &&
          !step.replayed && (runs_on_stream(step) || step.op == Op::stream_sync);
      const bool stalls = connects || (copies && step.op == Op::graph_destroy) ||
                          ((sharing || helpers) && is_pageable_copy(step)) ||
                          (sharing && step.op == Op::graph_launch && !analysis.relaunches.empty());
      if (!stalls && !uses_stream && !(rule && (helpers || sharing || reaches_process(*rule)))) continue;
      thread_of(step).calls[{step.op, step.stream, connects, is_pageable_copy(step)}].push_back(index);
    }
    for (auto& entry : threads) {
      std::ranges::sort(entry.second.launches);  // a group is launched after what is inside it
      candidates.push_back(std::move(entry.second));
    }
  }
  return candidates;
}

}  // namespace scn
