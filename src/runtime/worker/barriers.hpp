#pragma once

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "runtime/worker/messages.hpp"
#include "runtime/worker/progress_table.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {

/// The barriers of one assignment: Boost's among this process's rank threads, and the table's beyond them.
/// None has a deadline of its own, since the watchdog sees who is missing.
class RankBarriers {
 public:
  RankBarriers(ProgressTable& table, const Assignment& assignment, const Program& program);
  ~RankBarriers();

  /// Returns when every rank has arrived.
  void meet(int rank, BarrierKind kind);
  /// Returns when the members of the step's communicator have arrived at theirs.
  void meet_members(int rank, StepIndex step);
  /// Among the ranks of this process alone, within a warm_up.
  void meet_locally();
  /// Waits until the communicator's first member has published it.
  [[nodiscard]] UniqueId await_id(CommId comm) const;

 private:
  struct Barriers;

  ProgressTable& table_;
  const Program& program_;
  Matching barriers_of_some_;
  int ranks_to_poll_;
  std::unique_ptr<Barriers> barriers_;
};

/// Ends the calling thread, by Boost's exception for that, if the supervisor has cancelled the assignment.
void leave_if_cancelled(const ProgressTable& table);

/// Polls, at first without sleeping for long.
template <class Condition>
void await(Condition holds) {
  constexpr useconds_t kLongestPause = 1000;
  for (useconds_t round = 0; !holds(); ++round) usleep(std::min(10 + round, kLongestPause));
}

/// The same for a rank's thread, which leaves if the assignment is cancelled.
template <class Condition>
void await(const ProgressTable& table, Condition holds) {
  await([&] {
    leave_if_cancelled(table);
    return holds();
  });
}

}  // namespace scn
