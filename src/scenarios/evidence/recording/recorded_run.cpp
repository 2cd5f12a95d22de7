#include "scenarios/evidence/recording/recorded_run.hpp"

namespace scn::recording {
namespace {

std::string file_and_line(const CodeLocation& where) { return where.line.substr(where.line.rfind('/') + 1); }

}  // namespace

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

RecordedRun::RecordedRun(std::vector<Recording> run, Symbolizer symbolizer)
    : recordings(std::move(run)), rank_map(recordings), symbolizer_(std::move(symbolizer)) {}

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

const CodeLocation& RecordedRun::location_of(int process, std::uint64_t caller) {
  const auto [entry, added] = locations_.try_emplace({process, caller});
  if (added) entry->second = locate(recordings[process], {&caller, 1}, symbolizer_);
  return entry->second;
}

std::string RecordedRun::source_line(int process, std::uint64_t caller) {
  return file_and_line(location_of(process, caller));
}

std::uint32_t RecordedRun::add_call(evidence::TraceWriter& writer, int process, const Record& call,
                                    const Thread* thread) {
  const Recording& recording = recordings[process];
  const CodeLocation where =
      thread != nullptr ? locate(recording, thread->frames, symbolizer_) : location_of(process, call.caller);
  const std::string name = name_of_call(process, call, thread);
  const std::string place =
      where.line.empty() ? where.function : strformat("{}, in {}", where.line, where.function);
  const bool follows_kernel = is_marked(call.kind) && call.name != kNone;
  // A symbol is too long for a row of the table. The citations have it.
  return writer.add_call(where.line.empty() ? name : strformat("{} at {}", name, file_and_line(where)),
                         {name, place.empty() ? "an unknown place" : place,
                          follows_kernel ? kernel_name(recording.names[call.name]) : ""});
}

}  // namespace scn::recording
