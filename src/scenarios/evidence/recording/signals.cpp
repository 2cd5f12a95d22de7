#include "scenarios/evidence/recording/signals.hpp"

#include <algorithm>
#include <set>

namespace scn::recording {
namespace {

/// Up to 2.30, the first one-sided call on a communicator waits for that of every member.
constexpr int kFirstNcclThatMayNotMeet = 23100;

std::uint64_t last_turn(const Record& call) { return call.turn + call.count - 1; }

/// The one-sided calls on one communicator. Ranks are numbered as in that communicator.
class CommSignals {
 public:
  CommSignals(const RecordedRun& run, int comm, std::vector<PendingWork>& all_work)
      : run_(run), comm_(comm), members_(run.rank_map.comms[comm].members), all_work_(all_work) {}

  void pair() {
    for (int rank = 0; rank < size(); ++rank) read_tables(rank);
    for (int rank = 0; rank < size(); ++rank) read_pending(rank);
    for (int rank = 0; rank < size(); ++rank) {
      for (const Record& call : calls_of(rank)) {
        if (call.kind == CallKind::wait_signal && !has_come(call, rank))
          channels_[{call.peer, rank}].awaited.insert(last_turn(call));
      }
    }
    for (int rank = 0; rank < size(); ++rank) reduce(rank);
  }

 private:
  /// One member's signals to another, by their turns.
  struct Channel {
    std::uint64_t made = 0;
    std::set<std::uint64_t> unfinished;
    std::set<std::uint64_t> awaited;
  };

  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] PendingWork& work_of(int rank) const { return all_work_[members_[rank]]; }
  [[nodiscard]] const Recording& recording_of(int rank) const { return run_.recording_of(members_[rank]); }

  [[nodiscard]] bool is_ours(int rank, const Record& call) const {
    return is_one_sided(call.kind) &&
           run_.rank_map.handles[run_.rank_map.ranks[members_[rank]].process][call.comm].comm == comm_;
  }
  [[nodiscard]] std::vector<Record> calls_of(int rank) const {
    std::vector<Record> calls;
    for (const Record& call : work_of(rank).pending) {
      if (is_ours(rank, call)) calls.push_back(call);
    }
    return calls;
  }

  void read_tables(int rank) {
    const int handle = run_.rank_map.comms[comm_].handles[rank];
    if (handle == kUnknown) return;
    const Recording& recording = recording_of(rank);
    const auto is_launching = std::bind_front(&Recording::is_launching, &recording);
    const bool in_call = std::ranges::any_of(calls_of(rank), is_launching);
    for (const CallCount& sequence : recording.sequences) {
      if (sequence.comm != handle || sequence.kind < CallCount::Kind::signal) continue;
      if (sequence.kind == CallCount::Kind::signal) channels_[{rank, sequence.peer}].made = sequence.total;
      have_met_ |= !in_call || recording.header.nccl_version >= kFirstNcclThatMayNotMeet;
    }
    const auto registers = [&](const Thread& thread) {
      return thread.state == Thread::State::in_call && thread.call.kind == CallKind::window_register &&
             thread.call.comm == handle;
    };
    in_set_up_ |= recording.comms[handle].state == Comm::State::initialising ||
                  std::ranges::any_of(recording.threads, registers);
  }

  /// The model has one window for a communicator, and one stream for a rank's one-sided calls on it.
  void read_pending(int rank) {
    const std::vector<Record> calls = calls_of(rank);
    const std::uint16_t stream = calls.empty() ? kNone : calls[0].stream;
    if (!calls.empty() &&
        (in_set_up_ || std::ranges::count(calls, stream, &Record::stream) != std::ssize(calls))) {
      work_of(rank).note_gap(Doubt::Kind::one_sided_not_followed);
      std::erase_if(work_of(rank).pending, std::bind_front(&CommSignals::is_ours, this, rank));
    }
    if (!in_set_up_) work_of(rank).signalling.push_back({comm_, rank, stream, have_met_});
    for (const Record& call : calls) {
      if (call.kind != CallKind::wait_signal) channels_[{rank, call.peer}].unfinished.insert(call.turn);
    }
  }

  bool has_come(const Record& wait, int rank) {
    const Channel& channel = channels_[{wait.peer, rank}];
    return last_turn(wait) < channel.made && !channel.unfinished.contains(last_turn(wait));
  }

  bool matters(const Record& call, int rank) {
    if (call.kind == CallKind::wait_signal) return !has_come(call, rank);
    const std::set<std::uint64_t>& awaited = channels_[{rank, call.peer}].awaited;
    const auto next = awaited.lower_bound(call.turn);
    return next == awaited.end() || *next == call.turn || recording_of(rank).is_launching(call);
  }

  void reduce(int rank) {
    std::set<std::uint32_t> started;  // launches, by their marks
    std::set<std::uint32_t> waiting;
    for (const Record& call : calls_of(rank)) {
      if (recording_of(rank).has_started(call) && !recording_of(rank).is_launching(call))
        started.insert(call.mark);
      if (call.kind == CallKind::wait_signal && matters(call, rank)) waiting.insert(call.mark);
    }
    if (!std::ranges::includes(waiting, started)) work_of(rank).note_gap(Doubt::Kind::one_sided_unexplained);
    std::erase_if(work_of(rank).pending,
                  [&](const Record& call) { return is_ours(rank, call) && !matters(call, rank); });
  }

  const RecordedRun& run_;
  int comm_;
  const std::vector<int>& members_;
  std::vector<PendingWork>& all_work_;
  std::map<std::pair<int, int>, Channel> channels_;  ///< by sender and receiver
  bool have_met_ = false;
  bool in_set_up_ = false;  ///< a member is making the communicator, or a window on it
};

}  // namespace

void pair_signals(const RecordedRun& run, std::vector<PendingWork>& all_work) {
  std::set<int> comms;
  for (std::size_t rank = 0; rank < all_work.size(); ++rank) {
    for (const Record& call : all_work[rank].pending) {
      if (is_one_sided(call.kind))
        comms.insert(run.rank_map.handles[run.rank_map.ranks[rank].process][call.comm].comm);
    }
  }
  for (const int comm : comms) CommSignals(run, comm, all_work).pair();
}

}  // namespace scn::recording
