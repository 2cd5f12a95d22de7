#include "scenarios/model/waits/implicit_sync.hpp"

namespace scn {
namespace {

/// Work that a third thread puts on the legacy stream between two others' launches orders their blocking
/// streams. Returns the rule by which `call` may then wait for `held`.
/// Any such thread counts, whenever its work comes.
std::optional<Rule> ordered_by_third_thread(const Analysis& analysis, Call call, Call held) {
  std::optional<Rule> rule;
  for (const auto& user : analysis.legacy_users) {
    if (user == std::pair(call.rank, analysis.step(call).thread) ||
        user == std::pair(held.rank, analysis.step(held).thread))
      continue;
    if (user.first == call.rank && user.first == held.rank) return Rule::shared_stream;
    if (user.first == call.rank || analysis.share_gpu(user.first, call.rank)) rule = Rule::sharing_legacy;
  }
  return rule;
}

}  // namespace

std::optional<Rule> implicit_sync(const Program& program, const Step& step) {
  // NCCL allocates the work list of each captured launch, and CUDA the graph itself.
  if (is_captured_transfer(step)) return Rule::allocation;
  switch (step.op) {
    case Op::device_sync: return Rule::shared_stream;
    case Op::capture_end:
    case Op::malloc:
    case Op::malloc_host: return Rule::allocation;
    case Op::free: return Rule::free;
    case Op::free_host: return Rule::free_host;
    case Op::comm_init:
    case Op::comm_split:
    case Op::comm_shrink: return Rule::init_sync;
    case Op::window_register:
    case Op::window_deregister: return Rule::window_sync;
    case SCN_ANY_ONE_SIDED:
      if (!step.first_signal) return std::nullopt;
      return Rule::window_sync;
    case Op::comm_destroy:
    case Op::comm_abort: return Rule::close_sync;
    case Op::lazy_kernel:
      if (program.sets("CUDA_MODULE_LOADING", "EAGER")) return std::nullopt;
      return Rule::lazy_load;
    // clang-format off
    case SCN_ANY_TRANSFER: case Op::group_start: case Op::group_end: case Op::comm_poll: case Op::comm_register:
    case Op::comm_finalize: case Op::stream_sync: case Op::event_record: case Op::stream_wait: case Op::event_sync:
    case Op::copy_to_host: case Op::copy_to_device: case Op::copy_on_device: case Op::malloc_async:
    case Op::free_async: case Op::kernel: case Op::flag_wait: case Op::flag_set: case Op::capture_begin:
    case Op::graph_launch: case Op::graph_destroy: case Op::barrier: case Op::sleep: case Op::warm_up:
    case Op::thread_start: case Op::thread_join: case Op::exit: case Op::timer_start: case Op::timer_stop:
    case Op::comm_deregister: case Op::comm_revoke: case Op::lock: case Op::unlock: case Op::finish:
    case Op::unknown_wait: case Op::outside_wait: break;
      // clang-format on
  }
  return std::nullopt;
}

bool reaches_process(Rule rule) {
  return rule == Rule::free || rule == Rule::free_host || rule == Rule::init_sync ||
         rule == Rule::window_sync || rule == Rule::close_sync;
}

bool stalls_launches(const Program& program, const Step& step) {
  const auto rule = implicit_sync(program, step);
  return rule == Rule::free || rule == Rule::free_host || rule == Rule::lazy_load;
}

std::optional<Rule> timing_wait(const Analysis& analysis, Call call, bool connects, Call held) {
  const Step& step = analysis.step(call);
  const Step& other = analysis.step(held);
  const bool same_rank = call.rank == held.rank;
  if (analysis.process_of(call.rank) != analysis.process_of(held.rank) ||
      (same_rank && step.thread == other.thread)) {
    return std::nullopt;
  }
  if (is_pageable_copy(other)) {
    // Copies go through staging memory, which a context has for each direction.
    const bool same_way = is_pageable_copy(step) && step.op == other.op;
    if (connects || step.op == Op::graph_destroy || (same_way && same_rank)) return Rule::pageable_copy;
    if (same_way && analysis.share_gpu(call.rank, held.rank)) return Rule::sharing_copy;
    if (other.stream != kLegacyStream) return std::nullopt;
  }
  const auto rule = implicit_sync(analysis.program, step);
  if (rule && (same_rank || reaches_process(*rule))) return rule;
  if (!same_rank && !analysis.share_gpu(call.rank, held.rank)) return std::nullopt;
  // CUDA creates a thread's own stream on first use, which was seen to wait for the whole context. Set-up
  // does that for the main thread.
  const bool creates_stream =
      step.thread != kMainThread && analysis.program.streams[step.stream].kind == StreamKind::per_thread;
  if (rule || (creates_stream && !same_rank)) return Rule::sharing_sync;
  if ((runs_on_stream(step) || step.op == Op::group_end) &&
      analysis.program.sets("CUDA_LAUNCH_BLOCKING", "1"))
    return same_rank ? Rule::launch_blocking : Rule::sharing_blocking;
  if (runs_on_stream(step) || step.op == Op::stream_sync) {
    const auto& streams = analysis.program.streams;
    const bool both_block = streams[step.stream].kind != StreamKind::non_blocking &&
                            streams[other.stream].kind != StreamKind::non_blocking;
    const bool through_legacy = both_block && (step.stream == kLegacyStream || other.stream == kLegacyStream);
    if (same_rank && (through_legacy || step.stream == other.stream)) return Rule::shared_stream;
    if (through_legacy) return Rule::sharing_legacy;
    if (both_block && runs_on_stream(step)) {
      if (const auto through_third = ordered_by_third_thread(analysis, call, held)) return through_third;
    }
  }
  if (!same_rank && step.op == Op::graph_launch && other.replayed &&
      analysis.relaunches.contains(analysis.launcher(held)))
    return Rule::sharing_relaunch;
  if (!same_rank && connects && analysis.program.sets("NCCL_SET_STACK_SIZE", "0")) return Rule::sharing_stack;
  return std::nullopt;
}

Node holds_from(const Analysis& analysis, Call held, Rule rule) {
  if (rule != Rule::sharing_relaunch) return analysis.launch(held);
  return analysis.graph.entered(analysis.relaunches.at(analysis.launcher(held)));
}

}  // namespace scn
