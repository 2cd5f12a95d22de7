#include "runtime/supervisor/recovery.hpp"

namespace scn {

bool can_recover(const Program& program, Verdict expect, const Placement& placement,
                 const RunOptions& options) {
  const Deployment& deployment = placement.deployment;
  const std::optional<int> since = traits_of(options.backend).stops_comms_since;
  const bool one_process =
      std::ranges::max(deployment.process_of) == 0 && deployment.layout == Layout::threads;
  // A call that makes or closes a communicator cannot be stopped, and a capture would stay with its stream.
  const auto lasts = [](const Step& step) {
    return (uses_comm(step.op) && !is_transfer(step.op)) || step.op == Op::capture_begin ||
           step.op == Op::lazy_kernel;
  };
  return expect != Verdict::ok && since && deployment.nccl_version >= *since && one_process &&
         std::ranges::all_of(program.comms, &Comm::blocking) && !program.any_step(lasts);
}

bool leaves_worker_sound(const Attempt& attempt) {
  const auto is_harmless = [](const RankFault& fault) {
    using Kind = RankFault::Kind;
    return fault.phase >= Phase::steps && fault.kind != Kind::crash && fault.kind != Kind::out_of_memory;
  };
  return attempt.outcome && (!attempt.stall || attempt.stall->settled) &&
         std::ranges::all_of(attempt.faults, is_harmless);
}

// A proxy thread notices the abort within 0.5 s, and then frees its buffers. Freeing host memory waits for
// running kernels. Ranks that NCCL itself lets share a GPU have no such buffers.
Duration time_to_settle(const Placement& placement, BackendKind backend) {
  const bool one_gpu = std::ranges::max(placement.ranks, {}, &RankPlacement::physical).physical == 0;
  const bool at_once =
      backend == BackendKind::sim || (one_gpu && placement.deployment.nccl_version >= kNcclSharesGpus);
  return at_once ? Duration() : std::chrono::milliseconds(600);
}

}  // namespace scn
