#include "scenarios/evidence/recording/rank_stacks.hpp"

#include "scenarios/evidence/recording/standing.hpp"

namespace scn::recording {
namespace {

using Role = ThreadStack::Role;

class RankStacks {
 public:
  RankStacks(RecordedRun& run, int rank, RankFacts& facts)
      : run_(run),
        rank_(rank),
        process_(run.rank_map.ranks[rank].process),
        recording_(run.recording_of(rank)),
        facts_(facts) {}

  void add() {
    // A rank that has left was last looked at some time before its end.
    const Sighting::Thread* const working =
        facts_.has_left ? nullptr : working_thread(recording_, std::bind_front(&RankStacks::is_ranks, this));
    if (working != nullptr && !working->stack.empty()) {
      add_seen(*working, Role::rank);
    } else {
      add_recorded();
    }
    if (facts_.has_left) return;
    for (const Sighting::Thread& thread : recording_.sighting.threads) {
      if (&thread != working) add_seen(thread, thread.child != 0 ? Role::child : Role::thread);
    }
    const WaitOnHost wait = wait_on_host(recording_);
    facts_.host_wait = wait.kind;
    facts_.waited_on_host = wait.time;
    facts_.host_wait_site = wait.seen != nullptr ? run_.sites.add(wait.seen->stack) : facts_.site();
  }

 private:
  [[nodiscard]] bool is_ranks(const Thread& thread) const {
    const std::vector<RankMap::Handle>& handles = run_.rank_map.handles[process_];
    return thread.last_nccl.comm == kNone ? handles.empty() : handles[thread.last_nccl.comm].rank == rank_;
  }

  void add_seen(const Sighting::Thread& thread, Role role) {
    if (thread.stack.empty()) return;
    facts_.stacks.push_back({role, run_.sites.add(thread.stack), thread.child != 0 ? thread.child : thread.id,
                             thread.exception, run_.sites.add(thread.raised_at), thread.unchanged});
  }

  /// A call that has not returned says where the rank is. Otherwise its last NCCL call says where it was.
  void add_recorded() {
    const Thread* best = nullptr;
    const auto is_in_call = [&](const Thread& thread) {
      return thread.state == Thread::State::in_call && !facts_.has_left;
    };
    const auto weight = [&](const Thread& thread) {
      return std::pair(is_in_call(thread), thread.last_nccl.time);
    };
    for (const Thread& thread : recording_.threads) {
      if (is_ranks(thread) && (best == nullptr || weight(thread) > weight(*best))) best = &thread;
    }
    if (best == nullptr) return;
    // A kernel launch has no stack of its own.
    const bool is_there = is_in_call(*best) && (best->call.stack != kNone || best->last_nccl.stack == kNone);
    ThreadStack stack{is_there ? Role::rank : Role::last_call,
                      is_there ? run_.site_of(process_, best->call, best) : last_known_site(best->last_nccl),
                      best->id};
    if (closes_comm(op_of(best->last_nccl.kind))) {
      stack.exception = text_of(recording_.header.exception);
      stack.raised_at = run_.site_of(process_, {.stack = recording_.header.raised_at});
    }
    if (stack.site != kNoSite) facts_.stacks.push_back(std::move(stack));
  }

  /// A destructor that closes a communicator at exit has no line, and the transfer before it has.
  SiteId last_known_site(const Record& last_call) {
    const SiteId site = run_.site_of(process_, last_call);
    if (!run_.sites[site].place.empty()) return site;
    const auto transfer =
        std::find_if(recording_.records.rbegin(), recording_.records.rend(), [&](const Record& record) {
          return is_marked(record.kind) && run_.rank_map.handles[process_][record.comm].rank == rank_;
        });
    return transfer != recording_.records.rend() ? run_.site_of(process_, *transfer) : site;
  }

  RecordedRun& run_;
  int rank_;
  int process_;
  const Recording& recording_;
  RankFacts& facts_;
};

}  // namespace

void add_stacks(RecordedRun& run, Trace& trace) {
  std::map<std::string, std::vector<int>> unread;  // by the reason
  for (const int rank : trace.ranks_where(&RankFacts::seen)) {
    RankStacks(run, rank, trace.ranks[rank]).add();
    const Recording& recording = run.recording_of(rank);
    if (const std::string reason = text_of(recording.header.no_python_frames); !reason.empty()) {
      unread[strformat(": {}.", reason)].push_back(rank);
    } else if (!recording.sighting.failure.empty()) {
      unread[strformat(" at the stall: {}. The stacks shown are those of recorded calls.",
                       recording.sighting.failure)]
          .push_back(rank);
    }
    if (recording.header.stacks_are_full != 0)
      unread[" at some calls, since the recording has no room for more."].push_back(rank);
  }
  for (const auto& [reason, ranks] : unread)
    trace.coverage.notes.push_back(
        strformat("No Python frames could be read from {}{}", name_ranks(ranks), reason));
}

}  // namespace scn::recording
