#include "scenarios/model/graph/deadlock_search.hpp"

#include "scenarios/model/graph/large_array.hpp"

namespace scn {

DeadlockSearch::DeadlockSearch(const WaitGraph& graph, Waits waits, const std::vector<State>& known,
                               bool keep_order)
    : graph_(graph), waits_(waits), keep_order_(keep_order) {
  reserve_large(state_, graph.size());
  if (keep_order) reserve_large(order_, graph.size());
  do {
    any_stuck_ = false;
    order_.clear();

    state_ = known;
    state_.resize(graph.size(), State::unknown);
    for (Node node = graph.absence(0); graph.is_absence(node); ++node) state_[node] = State::never;
    for (Node node = 0; node < graph.size(); ++node) {
      if (state_[node] == State::unknown) visit(node);
    }
  } while (any_stuck_ && apply_aborts());
}

/// A node needs all of its targets, so a cycle or a stuck target holds everything on the path to it.
void DeadlockSearch::visit(Node root) {
  state_[root] = State::visiting;
  stack_.push_back({root, graph_.first_edge(root)});
  while (!stack_.empty()) {
    Frame& frame = stack_.back();
    if (frame.edge == 0) {
      state_[frame.node] = State::comes;
      if (keep_order_) order_.push_back(frame.node);
      stack_.pop_back();
      continue;
    }
    const WaitGraph::Edge& edge = graph_.edge(frame.edge);
    frame.edge = edge.next;
    if (!counts(edge)) continue;
    const Node next = target(frame.node, edge);
    if (state_[next] == State::unknown) {
      state_[next] = State::visiting;
      stack_.push_back({next, graph_.first_edge(next)});
    } else if (state_[next] != State::comes) {
      for (const Frame& held : stack_) state_[held.node] = State::never;
      any_stuck_ |= graph_.is_moment(root);
      stack_.clear();
    }
  }
}

std::vector<DeadlockSearch::State> DeadlockSearch::what_comes() const {
  std::vector<State> known = state_;
  std::ranges::replace(known, State::never, State::unknown);
  return known;
}

bool DeadlockSearch::apply_aborts() {
  bool changed = false;
  for (const WaitGraph::Rescue& rescue : graph_.rescues) {
    if (stuck(rescue.node) && !stuck(rescue.abort))
      changed |= aborted_.emplace(rescue.node, rescue.abort).second;
  }
  return changed;
}

}  // namespace scn
