#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// One thread's calls that may wait for another thread's work. The calls of one list wait for the same work.
struct HazardCandidate {
  int rank;
  ThreadId thread;
  /// By (operation, stream, connects, is a pageable copy).
  std::map<std::tuple<Op, StreamId, bool, bool>, std::vector<StepIndex>> calls;
  /// Its calls that launch work, if some call of the program can stall them.
  std::vector<StepIndex> launches;
};
std::vector<HazardCandidate> hazard_candidates(const Analysis& analysis);

/// A deadlock that needs one thread to get ahead of another: `held` is launched first and cannot end until
/// `call` has returned, and `call` then waits for it.
struct Hazard {
  Call call;
  Call held;
  Rule rule;
  /// If set, `held` needs this launch instead, which `call` stalls while it waits.
  std::optional<Call> stalled = std::nullopt;
};

/// What is sure to have come by the time that the hazard strikes.
std::vector<DeadlockSearch::State> past_of(const Analysis& analysis, const Hazard& hazard);

/// The moment at which `held` lets `call` go on.
Node end_of_held(const Analysis& analysis, const Hazard& hazard);

/// The moment that the hazard delays: its call's return, or the end of that call's work in the background.
Node end_of_stalled(const Analysis& analysis, const Hazard& hazard);

/// `search` counts all waits, has nothing stuck and has kept its order. Hazards that ranks on separate GPUs
/// have too come first. Rule::too_large, with no `held`, means that the search gave up.
std::optional<Hazard> find_hazard(const Analysis& analysis, const DeadlockSearch& search,
                                  std::span<const HazardCandidate> candidates);

}  // namespace scn
