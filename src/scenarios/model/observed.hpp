#pragma once

#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// An Observation in the terms of the wait graph.
/// It says which moments are past, and where threads and streams stand.
class ObservedMoments {
 public:
  ObservedMoments(const Analysis& analysis, const Observation& observation);

  [[nodiscard]] bool done(Node node) const { return known[node] == DeadlockSearch::State::comes; }

  std::vector<DeadlockSearch::State> known;
  std::vector<Call> in_calls;
  std::vector<std::vector<Call>> heads;  ///< for each stream, the steps of its first unfinished launch

 private:
  void observe(int rank, const std::vector<ThreadProgress>& threads);
  void find_heads(int rank);
  void infer_from(Node past, int rank);

  const Analysis& analysis_;
  const WaitGraph& graph_;
  std::vector<Node> open_;
};

}  // namespace scn
