#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// Adds the waits of calls that every member of a communicator must make: collectives, barriers, and the
/// calls that create a communicator. Give it every call of every rank, and then call finish().
class CollectiveWaits {
 public:
  explicit CollectiveWaits(Analysis& analysis);

  /// A barrier, warm_up, init, split, shrink or window_register. `waiter` waits until every member has
  /// entered its own call.
  void meet_on_host(Call call, Node waiter);
  /// A rank's first one-sided call on a communicator.
  void meet_first_signal(Call call);
  /// The collectives of one launch on one communicator. `warm` says that a warm_up has connected them.
  void meet_collectives(std::span<const Call> calls, bool warm);
  /// Under NCCL_LAUNCH_MODE=GROUP, the rank's launch that has `turn` others before it on its communicator.
  void meet_launch(Call transfer, std::size_t turn);

  /// Adds the waits for members that never came, and the findings for those that disagree.
  void finish();

 private:
  /// The calls that meet each other: one from each member.
  struct Match {
    Node all = kNoNode;          ///< every member has started its kernel, or has entered its host call
    Node root = kNoNode;         ///< the root has started
    Node all_entered = kNoNode;  ///< every member has entered a collective that may connect
    Call latest;
    Call warm;  ///< the first call that was added, if a warm_up has connected it
    const Step* first = nullptr;
    GroupPlace place;
  };
  /// The matches of one sequence, in order.
  struct Series {
    std::vector<Match> matches;
    std::vector<std::pair<std::size_t, int>> attended;  ///< (how many calls, rank)
    std::set<std::pair<Signature, GroupPlace>> connected;
    std::size_t first_mismatch = SIZE_MAX;
  };
  /// A sequence, and the process whose ranks alone take part in it, or kEveryProcess.
  using Key = std::pair<Sequence, int>;
  static constexpr int kEveryProcess = -1;

  Series& series_of(const Step& step);
  Match& arrive(Series& series, int rank, std::size_t turn);
  [[nodiscard]] bool may_register(const Step& step) const;
  void meet_collective(Call call, GroupPlace place, bool warm);
  void add_kernel_waits(Match& match, Call call);
  void add_absences(const Key& key, Series& series);
  void report_mismatches();

  Analysis& analysis_;
  WaitGraph& graph_;
  bool connects_on_use_;
  std::set<CommId> registered_;
  std::map<Key, Series> series_;
};

/// The rule that two calls break if they meet, or nullopt if they agree. It does not compare their groups.
std::optional<Rule> difference(const Step& one, const Step& other);

/// The place of a collective in its group, found from the program alone.
GroupPlace group_place(const Program& program, Call call);

}  // namespace scn
