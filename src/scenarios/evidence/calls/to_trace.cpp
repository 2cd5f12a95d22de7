#include <map>
#include <numeric>
#include <set>

#include "scenarios/evidence/calls/job.hpp"
#include "scenarios/program/link.hpp"

namespace scn::evidence {
namespace {

/// Whether each call, and one past the end, joins the one before. The model wants every rank to group its
/// collectives alike, which cut logs and dropped calls upset, so a group gets one for each communicator.
std::vector<bool> groups_of(const std::vector<JobCall>& calls) {
  std::vector<bool> joined;
  std::set<CommId> with_collective;
  for (const JobCall& call : calls) {
    const bool collective = is_collective(call.op);
    joined.push_back(call.joined && !(collective && with_collective.contains(call.comm)));
    if (!joined.back()) with_collective.clear();
    if (collective) with_collective.insert(call.comm);
  }
  joined.push_back(false);
  return joined;
}

/// What the closures of a Trace need in order to word its calls and ranks.
struct Wording {
  Job job;
  std::vector<JobCall> calls = std::vector<JobCall>(1);  ///< by Step::line
  mutable std::map<CommId, std::string> members_named;

  [[nodiscard]] std::string call_text(std::uint32_t line) const {
    const JobCall& call = calls[line];
    const JobComm& comm = job.comms[call.comm];
    std::string& members = members_named[call.comm];
    if (members.empty()) members = name_ranks(comm.members);
    if (job.describe) return strformat("{} on {}", job.describe(call.origin), members);
    std::string text(name_of(call.op));
    if (is_transfer(call.op) && !(call.any_size && call.op == Op::all_to_all))
      text += strformat(" count={}", std::uint64_t{call.count});
    if (call.type != DataType::float32) text += strformat(" type={}", name_of(call.type));
    if (call.reduction != Reduction::sum) text += strformat(" op={}", name_of(call.reduction));
    if (is_p2p(call.op))
      return strformat("{} {} rank {}", text, call.op == Op::send ? "to" : "from", comm.members[call.peer]);
    if (has_root(call.op) && job.coverage.kind->shows_roots)
      text += strformat(" root={}", std::uint64_t{call.peer});
    return strformat("{} on {}", text, members);
  }

  [[nodiscard]] std::string end_text(int number) const {
    const JobRank& rank = job.rank(number);
    if (!rank.seen()) return "left no evidence";
    return !rank.cut.empty() ? "evidence ends" : rank.in_init ? "in init" : "no later call";
  }

  [[nodiscard]] Citation cite(int rank, std::uint32_t line) const {
    return {rank, job.rank(rank).label,
            strformat("{} ({})", call_text(line), job.comms[calls[line].comm].label),
            job.cite(calls[line].origin)};
  }
};

class TraceBuilder {
 public:
  explicit TraceBuilder(Job job) : wording_(std::make_shared<Wording>(Wording{std::move(job)})) {}

  Trace build() && {
    std::vector<std::optional<JobCall>> last_calls;
    for (const JobRank& rank : job_.ranks)
      last_calls.push_back(rank.calls.empty() ? std::nullopt : std::optional(rank.calls.back()));
    drop_matched(job_);
    program_.source = std::make_shared<SourceFile>("evidence", "");
    program_.steps.resize(job_.ranks.size());
    program_.transcript = {[wording = wording_](const Step& step) { return wording->call_text(step.line); },
                           [wording = wording_](int rank) { return wording->end_text(rank); }};
    add_comms();
    for (int rank = 0; rank < job_.size(); ++rank) {
      add_steps(rank);
      trace_.ranks.push_back(job_.rank(rank));
      if (const auto& last = last_calls[rank]) trace_.ranks.back().last_call = add_call(*last);
    }
    trace_.deployment = {.layout = Layout::processes, .nccl_version = job_.nccl_version};
    trace_.coverage = job_.coverage;
    trace_.clues = std::move(job_.clues);
    trace_.cite = std::bind_front(&Wording::cite, wording_);
    return std::move(trace_);
  }

 private:
  void add_comms() {
    std::map<CommId, bool> used;  // whether some rank is still in its init
    for (const JobRank& rank : job_.ranks) {
      for (const JobCall& call : rank.calls) used[call.comm] |= call.op == Op::comm_init;
    }
    std::vector<int> everyone(job_.ranks.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    program_.comms.emplace_back("world", everyone);
    bool has_world = false;
    for (const auto& [id, manual] : used) {
      const JobComm& comm = job_.comms[id];
      const bool is_world = !manual && comm.members == everyone && !std::exchange(has_world, true);
      ids_[id] = is_world ? kWorld : static_cast<CommId>(program_.comms.size());
      if (!is_world)
        program_.comms.emplace_back(comm.name, comm.members,
                                    manual ? Comm::Origin::manual : Comm::Origin::set_up);
    }
  }

  StreamId stream_numbered(std::size_t number) {
    if (number == 0) return kMainStream;
    while (program_.streams.size() <= number + 1)
      program_.streams.push_back({strformat("stream{}", program_.streams.size())});
    return static_cast<StreamId>(number + 1);
  }

  /// Returns the call's Step::line.
  std::uint32_t add_call(const JobCall& call) {
    wording_->calls.push_back(call);
    trace_.calls.push_back({call.differs, call.unpaired, !shows_streams_ && call.stream != 0});
    return static_cast<std::uint32_t>(trace_.calls.size() - 1);
  }

  void add_steps(int rank) {
    // The calls that connected the ranks may have been dropped.
    std::vector<Step> written{{.op = Op::warm_up}};
    const std::vector<JobCall> calls = std::exchange(job_.rank(rank).calls, {});
    std::map<StreamId, std::size_t> streams;
    const std::vector<bool> joined = groups_of(calls);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const JobCall& call = calls[i];
      Step step{.count = call.count,
                .line = add_call(call),
                .peer = static_cast<int>(call.peer),
                .comm = ids_[call.comm],
                .op = call.op,
                .type = call.type,
                .reduction = call.reduction};
      if (shows_streams_ && call.op != Op::comm_init)
        step.stream = stream_numbered(streams.try_emplace(call.stream, streams.size()).first->second);
      if (!joined[i] && joined[i + 1]) written.push_back({.op = Op::group_start});
      written.push_back(step);
      if (joined[i] && !joined[i + 1]) written.push_back({.line = step.line, .op = Op::group_end});
    }
    program_.steps[rank] = link(program_, rank, written, true);
  }

  std::shared_ptr<Wording> wording_;
  Job& job_ = wording_->job;
  bool shows_streams_ = job_.coverage.kind->shows_streams;
  Trace trace_;
  Program& program_ = trace_.program;
  std::map<CommId, CommId> ids_;  ///< the program's, by the job's
};

}  // namespace

Trace to_trace(Job job) { return TraceBuilder(std::move(job)).build(); }

}  // namespace scn::evidence
