#pragma once

#include <optional>

#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

// Which thread gets a lock first depends on timing, so the wait graph has no edges for locks until it is
// known who holds them.
namespace scn {

/// A moment from which threads that hold locks wait for threads that need them.
struct LockDeadlock {
  bool certain = false;                     ///< it comes whichever thread gets its lock first
  std::vector<DeadlockSearch::State> past;  ///< what has come by then; empty if the search gave up
  Call lock;                                ///< one of those that are held
};

/// `best` counts the certain waits alone, or all waits if nothing is stuck with them. `worst` counts all.
std::optional<LockDeadlock> find_lock_deadlock(const Analysis& analysis, const DeadlockSearch& best,
                                               const DeadlockSearch& worst);

/// Makes each later `lock` wait for the `unlock` of the thread that holds that lock when `past` has come.
void add_waits_for_holders(Analysis& analysis, const std::vector<DeadlockSearch::State>& past);

}  // namespace scn
