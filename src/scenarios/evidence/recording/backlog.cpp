#include "scenarios/evidence/recording/backlog.hpp"

#include <algorithm>

#include "scenarios/evidence/recording/signals.hpp"
#include "scenarios/program/matching.hpp"

namespace scn::recording {
namespace {

/// Why the process's unfinished work cannot be told; empty if it can.
std::string why_unreadable(const Recording& recording) {
  if (const std::string reason = text_of(recording.header.stopped); !reason.empty())
    return "the recorder stopped, because " + reason;
  if (std::string reason = recording.why_nccl_is_hidden(); !reason.empty()) return reason;
  if (recording.header.marks_are_stale != 0) return "the recorder could not ask CUDA how far the GPU has got";
  if (recording.lost_records) return "records of unfinished calls are lost";
  return recording.header.stamp.ended == 0 && recording.quiet() < kAtRest ? "it was still making progress"
                                                                          : "";
}

/// When the longest wait began; 0 if no process waits.
std::uint64_t start_of_wait(const std::vector<Recording>& run) {
  const auto waited = [](const Recording& recording) {
    return recording.is_held_up() ? recording.wait_in_nccl().value_or(Duration()).count() : 0;
  };
  const auto longest = std::ranges::max_element(run, {}, waited);
  if (longest == run.end() || !longest->is_held_up()) return 0;
  return longest->header.stamp.time - std::min<std::uint64_t>(longest->header.stamp.time, waited(*longest));
}

/// Goes through one process's records, and keeps those that are behind unfinished NCCL work.
class PendingCalls {
 public:
  PendingCalls(const RecordedRun& run, int process, std::vector<Backlog>& backlogs)
      : run_(run), process_(process), recording_(run.recordings[process]), backlogs_(backlogs) {
    const auto& handles = run.roster.handles[process];
    one_rank_ = std::ranges::all_of(
        handles, [&](const Roster::Handle& handle) { return handle.rank == handles[0].rank; });
  }

  void find() {
    for (const Record& record : recording_.records) {
      if (is_marked(record.kind)) add_transfer(record);
      if (record.kind == CallKind::own_work) add_own_work(record);
      if (record.kind == CallKind::event_record) add_record(record);
      if (record.kind == CallKind::stream_wait) add_wait(record);
    }
  }

 private:
  /// What is known of the work before some point of a stream.
  struct Before {
    int rank = kUnknown;  ///< whose unfinished NCCL work it waits for
    std::uint16_t kernel = kNone;
  };

  void keep(int rank, const Record& record, std::uint16_t kernel = kNone) {
    backlogs_[rank].pending.push_back({process_, record, nullptr, kernel});
  }

  /// The legacy stream and the blocking ones wait for each other. With several GPUs, each has its own.
  int holder_of(std::uint16_t stream) {
    const Stream& own = recording_.streams[stream];
    if (streams_[stream].rank != kUnknown || own.blocking == 0 || !one_rank_) return streams_[stream].rank;
    for (const auto& [index, before] : streams_) {
      const Stream& other = recording_.streams[index];
      if (before.rank != kUnknown && other.blocking != 0 && other.legacy != own.legacy) return before.rank;
    }
    return kUnknown;
  }

  void add_transfer(Record record) {
    if (record.joined == 0) in_group_.clear();
    Before& before = streams_[record.stream];
    if (recording_.has_finished(record)) {
      before = {};
      return;
    }
    const auto [rank, comm] = run_.roster.handles[process_][record.comm];
    if (!run_.roster.comms[comm].resolved)
      return backlogs_[rank].add_doubt("it waits in a communicator with unknown members");
    if (before.rank != kUnknown && before.rank != rank && recording_.streams[record.stream].legacy == 0)
      backlogs_[rank].add_doubt("its stream waits for another rank's");
    if (record.unordered != 0) backlogs_[rank].add_doubt("the order of the calls in its graph is not known");
    // One thread's group may hold the calls of several ranks.
    record.joined = in_group_.insert(rank).second ? 0 : 1;
    keep(rank, record, before.kernel);
    before.rank = rank;
  }

  void add_own_work(const Record& record) {
    Before& before = streams_[record.stream];
    if (record.name != kNone) before.kernel = record.name;
    // On any other stream, it orders nothing that the stream did not order already.
    if (const int rank = holder_of(record.stream); rank != kUnknown && before.rank == kUnknown) {
      keep(rank, record);
      before.rank = rank;
    }
  }

  void add_record(const Record& record) {
    const int rank = holder_of(record.stream);
    // A record with nothing unfinished before it replaces an earlier one, so the model must see that too.
    const int earlier = events_[record.turn].rank;
    if (rank != kUnknown || earlier != kUnknown) keep(rank != kUnknown ? rank : earlier, record);
    events_[record.turn] = {rank, streams_[record.stream].kernel};
  }

  void add_wait(const Record& record) {
    const Before event = events_[record.turn];
    Before& before = streams_[record.stream];
    if (event.kernel != kNone) before.kernel = event.kernel;
    if (event.rank == kUnknown) return;
    keep(event.rank, record);
    before.rank = event.rank;
  }

  const RecordedRun& run_;
  int process_;
  const Recording& recording_;
  std::vector<Backlog>& backlogs_;
  bool one_rank_ = false;
  std::set<int> in_group_;  ///< the ranks with a kept call in the group of the latest transfer
  std::map<std::uint16_t, Before> streams_;
  std::map<std::uint64_t, Before> events_;
};

/// The calls that meet each other: a communicator's collectives, or one member's messages to another.
struct Channel {
  int comm;
  int sender = kUnknown;  ///< as a rank of the communicator
  int receiver = kUnknown;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const Channel&) const = default;
};

/// Finds the finished calls that meet unfinished ones.
class FinishedPartners {
 public:
  FinishedPartners(const RecordedRun& run, std::vector<Backlog>& backlogs) : run_(run), backlogs_(backlogs) {}

  void find(bool connecting) {
    for (const Backlog& backlog : backlogs_) {
      for (const ShownCall& call : backlog.pending) {
        if (is_transfer(call.record.kind))
          unfinished_[channel_of(call.process, call.record)].try_emplace(call.record.turn, call.record);
      }
    }
    for (int process = 0; process < std::ssize(run_.recordings); ++process) compare_collectives(process);
    for (int process = 0; process < std::ssize(run_.recordings); ++process) add_process(process, connecting);
    for (Backlog& backlog : backlogs_) {
      if (!backlog.finished.empty()) restore_order(backlog.finished[0].process, backlog.finished);
    }
  }

 private:
  using Turns = std::map<std::uint64_t, Record>;

  [[nodiscard]] Channel channel_of(int process, std::uint16_t handle, Sequence::Kind kind, int peer) const {
    const int comm = run_.roster.handles[process][handle].comm;
    const int own = run_.recordings[process].comms[handle].rank;
    if (kind == Sequence::Kind::collective) return {comm};
    return kind == Sequence::Kind::send ? Channel{comm, own, peer} : Channel{comm, peer, own};
  }
  [[nodiscard]] Channel channel_of(int process, const Record& record) const {
    return channel_of(process, record.comm, Sequence::kind_of(record), record.peer);
  }

  /// Unlike calls may end, and leave their ranks out of step. They are shown like unfinished ones.
  void compare_collectives(int process) {
    const std::vector<Record>& records = run_.recordings[process].records;
    for (auto record = records.begin(); record != records.end(); ++record) {
      // NCCL may reorder a group, and a graph's calls may be in another order than they were captured in.
      const bool in_order = record->joined == 0 && record->unordered == 0 &&
                            (record + 1 == records.end() || record[1].joined == 0);
      if (!is_transfer(record->kind) || Sequence::kind_of(*record) != Sequence::Kind::collective || !in_order)
        continue;
      const auto turns = unfinished_.find(channel_of(process, *record));
      if (turns == unfinished_.end()) continue;
      const Signature own = Signature::of(transfer_of(*record));
      if (signatures_.try_emplace({turns->first.comm, record->turn}, own).first->second != own)
        turns->second.try_emplace(record->turn, *record);
    }
  }

  void add_process(int process, bool connecting) {
    const Recording& recording = run_.recordings[process];
    std::map<std::tuple<std::uint16_t, Sequence::Kind, int>, Turns> own;
    bool cut = true;  // the oldest records may be the end of a group
    for (const Record& record : recording.records) {
      cut &= record.joined != 0;
      if (!is_transfer(record.kind) || (cut && recording.has_finished(record))) continue;
      const Sequence::Kind kind = Sequence::kind_of(record);
      own[{record.comm, kind, kind == Sequence::Kind::collective ? 0 : record.peer}].emplace(record.turn,
                                                                                             record);
    }
    std::multimap<Channel, const Sequence*> sequences;
    for (const Sequence& sequence : recording.sequences) {
      const Channel channel = channel_of(process, sequence.comm, sequence.kind, sequence.peer);
      if (sequence.kind < Sequence::Kind::split && unfinished_.contains(channel))
        sequences.emplace(channel, &sequence);
    }
    for (const auto& [channel, sequence] : sequences) {
      const bool one_more = connecting && sequence->kind != Sequence::Kind::collective;
      add_sequence(process, *sequence, own[{sequence->comm, sequence->kind, sequence->peer}],
                   unfinished_[channel], one_more);
    }
  }

  /// All ranks take the communicators in one order, so that a scenario with these calls does not hang in
  /// them. Within a communicator, the calls get back their order and their groups, which the model compares.
  void restore_order(int process, std::vector<ShownCall>& finished) const {
    std::ranges::stable_sort(finished, {}, [&](const ShownCall& call) {
      const Record& record = call.record;
      return std::pair(run_.roster.handles[process][record.comm].comm,
                       record.caller == 0 ? 0 : record.number + 1);
    });
    std::set<std::uint64_t> group_starts;
    for (const Record& record : run_.recordings[process].records) {
      if (record.joined == 0) group_starts.insert(record.number);
    }
    const Record* before = nullptr;
    for (ShownCall& call : finished) {
      Record& record = call.record;
      record.joined = before != nullptr && before->caller != 0 && before->comm == record.comm &&
                      group_starts.upper_bound(before->number) == group_starts.upper_bound(record.number);
      before = &record;
    }
  }

  void add_sequence(int process, const Sequence& sequence, const Turns& own, const Turns& unfinished,
                    bool one_more) {
    const Recording& recording = run_.recordings[process];
    Backlog& backlog = backlogs_[run_.roster.handles[process][sequence.comm].rank];
    const auto pending =
        std::ranges::find_if(own, [&](const auto& entry) { return !recording.has_finished(entry.second); });
    // Work that a process leaves unfinished when it ends is as good as never launched.
    const bool counts = pending != own.end() && why_unreadable(recording).empty();
    const std::uint64_t end =
        std::min(counts ? pending->first : sequence.total, unfinished.rbegin()->first + 1);
    const std::uint64_t oldest = unfinished.begin()->first;
    const std::uint64_t first = oldest - (one_more && oldest > 0 ? 1 : 0);
    constexpr std::uint64_t kMostAhead = 1U << 16U;
    if (end > first && end - first > kMostAhead)
      throw InputError("the recordings of one run contradict each other");
    for (std::uint64_t turn = first; turn < end; ++turn) {
      // A call that has left the ring is taken to agree with its partner.
      const auto found = own.find(turn);
      Record record = found != own.end() ? found->second : unfinished.lower_bound(turn)->second;
      if (found == own.end()) record.caller = 0;
      if (sequence.kind != Sequence::Kind::collective) {
        record.kind = sequence.kind == Sequence::Kind::send ? CallKind::send : CallKind::recv;
        record.peer = sequence.peer;
      }
      record.comm = sequence.comm;
      backlog.finished.push_back({process, record});
    }
  }

  const RecordedRun& run_;
  std::vector<Backlog>& backlogs_;
  std::map<Channel, Turns> unfinished_;
  std::map<std::pair<int, std::uint64_t>, Signature> signatures_;  ///< by communicator and turn
};

}  // namespace

std::vector<Backlog> find_backlogs(const RecordedRun& run, bool connecting) {
  std::vector<Backlog> backlogs(run.roster.ranks.size());
  std::vector<bool> at_rest;
  for (const Recording& recording : run.recordings) {
    at_rest.push_back(why_unreadable(recording).empty() && recording.quiet() >= kAtRest);
    if (at_rest.back()) PendingCalls(run, static_cast<int>(at_rest.size()) - 1, backlogs).find();
  }
  const std::uint64_t wait_began = start_of_wait(run.recordings);
  for (std::size_t number = 0; number < backlogs.size(); ++number) {
    const Roster::Rank& rank = run.roster.ranks[number];
    if (rank.process == kUnknown) continue;
    const Recording& recording = run.recordings[rank.process];
    Backlog& backlog = backlogs[number];
    backlog.at_rest = at_rest[rank.process];
    backlog.add_doubt(why_unreadable(recording));
    if (recording.header.unfollowed_graphs != 0)
      backlog.add_doubt("it captured NCCL calls in a graph whose launches cannot be seen");
    if (recording.header.unfollowed_signals != 0)
      backlog.add_doubt("it has made a one-sided call that cannot be recorded");
    const Stamp& stamp = recording.header.stamp;
    if (stamp.time < wait_began && (stamp.ended == 0 || stamp.aborted != 0))
      backlog.add_doubt("it was last seen before the wait began");
    if (!rank.certain) backlog.add_doubt("it may be another rank's helper thread");
  }
  pair_signals(run, backlogs);
  FinishedPartners(run, backlogs).find(connecting);
  return backlogs;
}

}  // namespace scn::recording
