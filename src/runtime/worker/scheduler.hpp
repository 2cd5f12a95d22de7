#pragma once

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "runtime/worker/board.hpp"
#include "runtime/worker/messages.hpp"

namespace scn {

/// The barriers of one job: Boost's among this process's rank threads, and the board's beyond them.
/// None has a deadline of its own, since the watchdog sees who is missing.
class Scheduler {
 public:
  Scheduler(Board& board, const Job& job);
  ~Scheduler();

  /// Returns when every rank has arrived.
  void meet(int rank, Meeting meeting);
  /// Among the ranks of this process alone, within a warm_up.
  void meet_locally();
  /// Waits until the communicator's first member has published it.
  [[nodiscard]] UniqueId await_id(CommId comm) const;

 private:
  struct Barriers;

  Board& board_;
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
