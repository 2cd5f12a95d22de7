#pragma once

#include <unordered_map>

#include "scenarios/model/graph/wait_graph.hpp"

namespace scn {

/// Tells which moments of a rank are sure to come after one of its steps has finished.
class AfterStep {
 public:
  AfterStep(const WaitGraph& graph, Call step) : graph_(graph), step_(step) {}

  bool holds_for(Node node);

 private:
  const WaitGraph& graph_;
  Call step_;
  std::unordered_map<Node, bool> known_;
};

}  // namespace scn
