#include "scenarios/evidence/recording/wording.hpp"

namespace scn::recording {
namespace {

std::string file_and_line(const Place& place) { return place.line.substr(place.line.rfind('/') + 1); }

}  // namespace

Op op_of(CallKind kind) {
  // clang-format off
  constexpr auto kOps = std::to_array<Op>({
    Op::all_reduce, Op::all_gather, Op::reduce_scatter, Op::broadcast, Op::reduce, Op::all_to_all, Op::gather,
    Op::scatter, Op::send, Op::recv,
    Op::group_end, Op::comm_init, Op::comm_split, Op::sleep, Op::comm_finalize, Op::comm_destroy, Op::comm_abort, Op::sleep,
    Op::stream_sync, Op::device_sync, Op::event_record, Op::stream_wait, Op::event_sync, Op::copy_to_host, Op::copy_to_device,
    Op::malloc, Op::malloc_host, Op::free, Op::free_host, Op::lazy_kernel, Op::graph_launch, Op::graph_destroy,
    Op::kernel, Op::sleep, Op::barrier, Op::window_register, Op::put, Op::signal, Op::wait_signal});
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
    : recordings(std::move(run)),
      roster(recordings),
      whereabouts(roster.ranks.size()),
      symbolizer_(std::move(symbolizer)) {}

std::uint32_t RecordedRun::add_call(const ShownCall& call) {
  calls_.push_back(call);
  return static_cast<std::uint32_t>(calls_.size() - 1);
}

std::string RecordedRun::name_call(const ShownCall& call) const {
  const Record& record = call.record;
  const Op op = op_of(record.kind);
  const bool by_function = op == Op::sleep || op == Op::lazy_kernel || op == Op::kernel || op == Op::barrier;
  if (by_function && call.thread != nullptr) return text_of(call.thread->function);
  std::string text(record.kind == CallKind::comm_shrink ? "comm_shrink" : name_of(op));
  if (record.pageable != 0) text += " memory=pageable";
  const int comm = record.comm == kNone ? kUnknown : roster.handles[call.process][record.comm].comm;
  if (comm == kUnknown) return text;
  if (is_transfer(op)) text += strformat(" count={}", record.count);
  if (is_transfer(op) && DataType{record.type} != DataType::float32)
    text += strformat(" type={}", name_of(DataType{record.type}));
  if (op == Op::wait_signal && record.count > 1) text += strformat(" for {} signals", record.count);
  if (record.reduction != 0) text += strformat(" op={}", name_of(Reduction{record.reduction}));
  if (has_root(op)) text += strformat(" root={}", record.peer);
  const std::vector<int>& members = roster.comms[comm].members;
  if (!roster.comms[comm].resolved) return strformat("{} on {}", text, counted(members.size(), "rank"));
  if (has_peer(op) && record.peer >= 0 && record.peer < std::ssize(members))
    return strformat("{} {} rank {}", text, operation(op).takes(Option::to) ? "to" : "from",
                     members[record.peer]);
  std::string& named = members_named_[comm];
  if (named.empty())
    named = name_ranks(members) + (comm_names.contains(comm) ? strformat(" ({})", comm_names.at(comm)) : "");
  return strformat("{} on {}{}", text, named, record.replayed != 0 ? ", in a graph" : "");
}

Place RecordedRun::place(const ShownCall& call) const {
  const std::span<const std::uint64_t> caller(&call.record.caller, 1);
  return place_of(recordings[call.process], call.thread != nullptr ? call.thread->frames : caller,
                  symbolizer_);
}

std::string RecordedRun::call_text(std::uint32_t line) const {
  // A symbol is too long for a row of the table. The citations have it.
  const std::string source = file_and_line(place(calls_[line]));
  return name_call(calls_[line]) + (source.empty() ? "" : " at " + source);
}

evidence::Citation RecordedRun::cite(int rank, std::uint32_t line) const {
  const ShownCall& call = calls_[line];

  const Place where = place(call);
  const std::string text =
      where.line.empty() ? where.function : strformat("{}, in {}", where.line, where.function);
  return {rank, recordings[call.process].label(), name_call(call), text.empty() ? "an unknown place" : text};
}

std::string RecordedRun::work_before(std::uint32_t line) const {
  const ShownCall& call = calls_[line];
  const std::string name =
      call.kernel_before == kNone ? "" : kernel_name(recordings[call.process].names[call.kernel_before]);
  return name.empty() ? "" : "the kernel " + name;
}

std::string RecordedRun::end_text(int rank) const {
  if (roster.ranks[rank].process == kUnknown) return "left no recording";
  if (whereabouts[rank].left) return "has ended";
  if (whereabouts[rank].in_call != 0) return "in " + call_text(whereabouts[rank].in_call);
  return whereabouts[rank].in_group ? "in its own code, inside an open group" : "in its own code";
}

std::string RecordedRun::activity(int rank) const {
  if (roster.ranks[rank].process == kUnknown) return end_text(rank);
  const Whereabouts& where = whereabouts[rank];
  const Stamp& stamp = recording_of(rank).header.stamp;
  const char* const is = recording_of(rank).gone ? "was" : "is";
  if (where.in_call != 0 && !where.left) return strformat("{} in {}", is, call_text(where.in_call));
  const std::string state = where.left ? end_text(rank) : strformat("{} {}", is, end_text(rank));
  if (where.last_nccl == 0) return state + ", and has made no NCCL call";
  const std::uint64_t then = calls_[where.last_nccl].record.time;
  const std::string when =
      where.left || then == 0 ? ""
                              : strformat(", {:.0f} s earlier",
                                          static_cast<double>(stamp.time - std::min(then, stamp.time)) / 1e9);
  return strformat("{}. Its last NCCL call was {}{}", state, call_text(where.last_nccl), when);
}

}  // namespace scn::recording
