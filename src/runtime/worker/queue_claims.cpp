#include "runtime/worker/queue_claims.hpp"

#include <algorithm>

namespace scn {
namespace {

/// A call that all ranks make together, and in which NCCL uses streams of its own.
struct Meeting {
  Op op;
  StepIndex step;
  bool idle;  ///< the rank has nothing queued, grouped or being captured
};

std::vector<Meeting> meetings_of(const std::vector<Step>& steps) {
  std::vector<Meeting> meetings;
  std::set<StreamId> busy;
  int open = 0;
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (runs_on_stream(step)) busy.insert(step.stream);
    if (step.op == Op::stream_sync && open == 0) busy.erase(step.stream);
    if (step.op == Op::group_start || step.op == Op::capture_begin) ++open;
    if (step.op == Op::group_end || step.op == Op::capture_end) --open;
    if (step.op == Op::warm_up || (step.op == Op::window_register && step.comm == kWorld))
      meetings.push_back({step.op, index, busy.empty() && open == 0});
  }
  return meetings;
}

}  // namespace

bool shares_context(const Assignment& assignment) {
  std::set<int> gpus;
  for (const RankDevice& device : assignment.rank_devices) gpus.insert(device.gpu);
  return assignment.layout == Layout::threads && gpus.size() < assignment.rank_devices.size();
}

std::set<Call> plan_queue_claims(const Program& program) {
  // A helper thread, or that of a non-blocking communicator, may launch or free at any time.
  if (program.threads.size() > 1 || !std::ranges::all_of(program.comms, &Comm::blocking)) return {};
  std::vector<std::vector<Meeting>> by_rank(program.ranks());
  std::ranges::transform(program.steps, by_rank.begin(), meetings_of);
  std::set<Call> claims;
  for (std::size_t nth = 0; nth < by_rank.front().size(); ++nth) {
    const auto takes_part = [&](const std::vector<Meeting>& meetings) {
      return nth < meetings.size() && meetings[nth].op == by_rank.front()[nth].op && meetings[nth].idle;
    };
    if (!std::ranges::all_of(by_rank, takes_part)) continue;
    for (int rank = 0; rank < program.ranks(); ++rank) claims.insert({rank, by_rank[rank][nth].step});
  }
  return claims;
}

bool may_queue_copies(const Program& program) {
  return program.any_step([&](const Step& step) {
    return is_copy(step.op) || step.op == Op::window_register || step.op == Op::capture_begin ||
           (is_transfer(step.op) && program.comms[step.comm].size() == 1);
  });
}

}  // namespace scn
