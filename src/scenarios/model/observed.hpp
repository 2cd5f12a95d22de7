#pragma once

#include "scenarios/model/analysis.hpp"
#include "scenarios/model/outlook.hpp"

namespace scn {

/// What a watchdog saw, in the terms of the wait graph.
class Observed {
 public:
  Observed(const Analysis& analysis, const Observation& observation);

  [[nodiscard]] bool done(Node node) const { return known[node] == Outlook::State::comes; }

  std::vector<Outlook::State> known;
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
