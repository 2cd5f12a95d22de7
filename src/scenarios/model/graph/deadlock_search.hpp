#pragma once

#include <unordered_map>

#include "scenarios/model/graph/wait_graph.hpp"

namespace scn {

/// Finds the nodes of a wait graph that never come: those that wait, directly or not, for a cycle or for a
/// call that a rank never makes. The search runs in the constructor, in time linear in the graph. The graph
/// must outlive it.
class DeadlockSearch {
 public:
  enum class Waits : std::uint8_t { certain, all };
  enum class State : std::uint8_t { unknown, visiting, comes, never };

  /// `known` gives the state of some nodes in advance, or is empty.
  DeadlockSearch(const WaitGraph& graph, Waits waits, const std::vector<State>& known = {},
                 bool keep_order = false);

  [[nodiscard]] bool stuck(Node node) const { return state_[node] == State::never; }
  [[nodiscard]] bool any_stuck() const { return any_stuck_; }
  /// The nodes that come, as the `known` of a search with fewer waits: what comes here comes there too.
  [[nodiscard]] std::vector<State> what_comes() const;
  /// With `keep_order`: the nodes that come, each after all those that it waits for.
  [[nodiscard]] const std::vector<Node>& order() const { return order_; }

  /// The waits that count in this search, as (target, edge).
  template <class Visit>
  void each_wait(Node node, Visit visit) const {
    graph_.each_edge(node, [&](const WaitGraph::Edge& edge) {
      if (counts(edge)) visit(target(node, edge), edge);
    });
  }

 private:
  [[nodiscard]] bool counts(const WaitGraph::Edge& edge) const {
    return waits_ == Waits::all || edge.certain != 0;
  }
  [[nodiscard]] Node target(Node from, const WaitGraph::Edge& edge) const {
    if (aborted_.empty() || !is_abortable(edge.rule())) return edge.to;
    const auto found = aborted_.find(from);
    return found == aborted_.end() ? static_cast<Node>(edge.to) : found->second;
  }
  void visit(Node root);
  bool apply_aborts();

  struct Frame {
    Node node;
    std::uint32_t edge;
  };
  const WaitGraph& graph_;
  Waits waits_;
  bool keep_order_;
  bool any_stuck_ = false;
  std::vector<State> state_;
  std::vector<Node> order_;
  std::vector<Frame> stack_;
  std::unordered_map<Node, Node> aborted_;
};

}  // namespace scn
