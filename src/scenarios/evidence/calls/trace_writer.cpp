#include "scenarios/evidence/calls/trace_writer.hpp"

namespace scn::evidence {

TraceWriter::TraceWriter(Trace& trace) : trace_(trace) {
  trace.program.source = std::make_shared<SourceFile>("evidence", "");
  trace.program.transcript = transcript_;
}

std::uint32_t TraceWriter::add_call(std::string row, CallFacts facts) {
  transcript_->calls.push_back(std::move(row));
  const Site& site = trace_.history.sites[facts.site];
  transcript_->sites.push_back(site.place.empty() ? "" : site.name());
  trace_.calls.push_back(std::move(facts));
  return static_cast<std::uint32_t>(trace_.calls.size() - 1);
}

void TraceWriter::set_end(int rank, std::string text) {
  transcript_->ends.resize(std::max<std::size_t>(transcript_->ends.size(), rank + 1));
  transcript_->ends[rank] = std::move(text);
}

std::string name_call(const Step& call, std::span<const int> members, std::string_view comm,
                      bool shows_root) {
  std::string text(name_of(call.op));
  if (is_transfer(call.op) && call.count != kUnknownCount) text += strformat(" count={}", call.count);
  if (is_transfer(call.op) && call.type != DataType::float32)
    text += strformat(" type={}", name_of(call.type));
  if (call.op == Op::wait_signal && call.count > 1) text += strformat(" for {} signals", call.count);
  if (call.reduction != Reduction::sum) text += strformat(" op={}", name_of(call.reduction));
  if (has_root(call.op) && shows_root) text += strformat(" root={}", call.peer);
  if (has_peer(call.op) && call.peer >= 0 && call.peer < std::ssize(members))
    return strformat("{} {} rank {}", text, operation(call.op).takes(Option::to) ? "to" : "from",
                     members[call.peer]);
  return strformat("{} on {}", text, comm);
}

void add_in_groups(std::vector<Step>& steps, std::size_t count, const std::function<bool(std::size_t)>& joins,
                   const std::function<void(std::size_t)>& add_call) {
  for (std::size_t index = 0; index < count; ++index) {
    const bool joins_previous = index > 0 && joins(index);
    const bool joins_next = index + 1 < count && joins(index + 1);
    if (!joins_previous && joins_next) steps.push_back({.op = Op::group_start});
    add_call(index);
    if (joins_previous && !joins_next) steps.push_back({.line = steps.back().line, .op = Op::group_end});
  }
}

// PyTorch has several spellings of each: all_gather, _all_gather_base, ALLGATHER_coalesced and so on.
std::optional<Op> pytorch_op(std::string_view name) {
  static constexpr auto kStems =
      std::to_array<std::pair<std::string_view, Op>>({{"allreduce", Op::all_reduce},
                                                      {"allgather", Op::all_gather},
                                                      {"reducescatter", Op::reduce_scatter},
                                                      {"alltoall", Op::all_to_all},
                                                      {"broadcast", Op::broadcast},
                                                      {"reduce", Op::reduce},
                                                      {"gather", Op::gather},
                                                      {"scatter", Op::scatter},
                                                      {"barrier", Op::all_reduce},
                                                      {"send", Op::send},
                                                      {"recv", Op::recv}});
  std::string folded = lowercase(name);
  std::erase(folded, '_');
  for (const auto& [stem, op] : kStems) {
    if (folded.starts_with(stem)) return op;
  }
  return std::nullopt;
}

}  // namespace scn::evidence
