#include "scenarios/evidence/recording/recorded_run.hpp"

namespace scn::recording {

Op op_of(CallKind kind) {
  // clang-format off
  constexpr auto kOps = std::to_array<Op>({
    Op::all_reduce, Op::all_gather, Op::reduce_scatter, Op::broadcast, Op::reduce, Op::all_to_all, Op::gather,
    Op::scatter, Op::send, Op::recv,
    Op::group_end, Op::comm_init, Op::comm_split, Op::unknown_wait, Op::comm_finalize, Op::comm_destroy, Op::comm_abort, Op::unknown_wait,
    Op::stream_sync, Op::device_sync, Op::event_record, Op::stream_wait, Op::event_sync, Op::copy_to_host, Op::copy_to_device,
    Op::malloc, Op::malloc_host, Op::free, Op::free_host, Op::lazy_kernel, Op::graph_launch, Op::graph_destroy,
    Op::kernel, Op::unknown_wait, Op::barrier, Op::window_register, Op::put, Op::signal, Op::wait_signal});
  // clang-format on
  static_assert(kOps.size() == static_cast<std::size_t>(CallKind::wait_signal) + 1);
  return kOps.at(static_cast<std::size_t>(kind));
}

Step transfer_of(const Record& record) {
  Step step{.count = record.count};
  step.op = op_of(record.kind);
  step.peer = record.peer;
  step.type = DataType{record.type};
  step.reduction = Reduction{record.reduction};
  return step;
}

RecordedRun::RecordedRun(std::vector<Recording> run, Symbolizer symbolizer, History& history)
    : recordings(std::move(run)),
      rank_map(recordings),
      sites(history),
      symbolizer_(std::move(symbolizer)),
      known_sites_(recordings.size()) {}

std::string RecordedRun::name_of_call(int process, const Record& call, const Thread* thread) {
  const Op op = op_of(call.kind);
  const bool by_function =
      op == Op::unknown_wait || op == Op::lazy_kernel || op == Op::kernel || op == Op::barrier;
  if (by_function && thread != nullptr) return text_of(thread->function);
  const int comm = call.comm == kNone ? kUnknown : rank_map.handles[process][call.comm].comm;
  Step step = transfer_of(call);
  if (call.kind == CallKind::comm_shrink) step.op = Op::comm_shrink;
  if (comm == kUnknown)
    return strformat("{}{}", name_of(step.op), call.pageable != 0 ? " memory=pageable" : "");
  const std::vector<int>& members = rank_map.comms[comm].members;
  if (!rank_map.comms[comm].resolved) return evidence::name_call(step, {}, counted(members.size(), "rank"));
  std::string& named = members_named_[comm];
  if (named.empty())
    named = name_ranks(members) + (comm_names.contains(comm) ? strformat(" ({})", comm_names.at(comm)) : "");
  return evidence::name_call(step, members, named + (call.replayed != 0 ? ", in a graph" : ""));
}

SiteId RecordedRun::site_of(int process, const Record& call, const Thread* thread) {
  const Recording& recording = recordings[process];
  const auto add = [&](const std::vector<StoredFrame>& frames, SiteId captured_at) {
    return sites.add(
        hash_of(recording, frames), [&] { return to_stack(recording, frames, symbolizer_); }, captured_at);
  };
  if (thread != nullptr && call.stack == kNone) return add(frames_of(recording, call, thread), kNoSite);
  const auto [entry, is_new] = known_sites_[process].try_emplace({call.stack, call.captured_at, call.caller});
  if (is_new)
    entry->second = add(frames_of(recording, call), add(frames_of(recording, call.captured_at), kNoSite));
  return entry->second;
}

std::uint32_t RecordedRun::add_call(evidence::TraceWriter& writer, int process, const Record& call,
                                    const Thread* thread) {
  const SiteId id = site_of(process, call, thread);
  const Site& site = sites[id];
  const std::string name = name_of_call(process, call, thread);
  // A symbol is too long for a row of the table. The citations have it.
  std::string row = site.place.empty() ? name
                    : site.action.empty() || name.starts_with(site.action)
                        ? strformat("{} at {}", name, site.place)
                        : strformat("{} ({})", site.name(), name);
  if (const std::string& captured = sites[site.captured_at].place; !captured.empty())
    row += ", captured at " + captured;
  const bool follows_kernel = is_marked(call.kind) && call.name != kNone;
  return writer.add_call(
      std::move(row),
      {name, site.describe(), follows_kernel ? kernel_name(recordings[process].names[call.name]) : "", id});
}

}  // namespace scn::recording
