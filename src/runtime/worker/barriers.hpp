#pragma once

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "runtime/worker/messages.hpp"
#include "runtime/worker/progress_table.hpp"

namespace scn {

/// The barriers of one assignment: Boost's among this process's rank threads, and the table's beyond them.
/// None has a deadline of its own, since the watchdog sees who is missing.
class RankBarriers {
 public:
  RankBarriers(ProgressTable& table, const Assignment& assignment, int ranks);
  ~RankBarriers();

  /// Returns when every rank has arrived.
  void meet(int rank, BarrierKind kind);
  /// Among the ranks of this process alone, within a warm_up.
  void meet_locally();
  /// Waits until the communicator's first member has published it.
  [[nodiscard]] UniqueId await_id(CommId comm) const;

 private:
  struct Barriers;

  ProgressTable& table_;
  int ranks_to_poll_;
  std::unique_ptr<Barriers> barriers_;
};

/// Polls, at first without sleeping for long.
template <class Condition>
void await(Condition holds) {
  constexpr useconds_t kLongestPause = 1000;
  for (useconds_t round = 0; !holds(); ++round) usleep(std::min(10 + round, kLongestPause));
}

}  // namespace scn
