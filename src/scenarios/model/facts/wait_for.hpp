#pragma once

#include <map>

#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// Who waits for whom once everything that can still happen has happened.
///
/// It reduces the wait graph to one vertex for the call that each thread is stuck in, and one for the launch
/// that each stream is stuck at.
class WaitFor {
 public:
  using Arc = WaitArc;
  using Vertex = WaitVertex;

  WaitFor(const Analysis& analysis, const DeadlockSearch& search);

  [[nodiscard]] std::vector<Vertex> vertices() && { return std::move(vertices_); }

 private:
  /// Whether the step has been handed to NCCL or the GPU.
  [[nodiscard]] bool launched(Call call) const;
  std::size_t add_vertex(Vertex::Kind kind, Call call, std::vector<Node> nodes);
  void add_positions(int rank);
  void add_arcs(std::size_t from);
  void add_arc(std::vector<Arc>& arcs, Node target, Rule rule, bool certain);
  [[nodiscard]] bool is_in_call(Call call) const;
  [[nodiscard]] std::size_t thread_vertex(Call call) const;
  void mark_ends();

  const Analysis& analysis_;
  const WaitGraph& graph_;
  const DeadlockSearch& search_;
  std::vector<Vertex> vertices_;
  std::vector<std::vector<Node>> nodes_;  ///< by vertex, the nodes whose waits are its own
  std::map<std::pair<int, ThreadId>, std::size_t> hosts_;
  std::map<std::tuple<int, ThreadId, StreamId>, std::size_t> streams_;
  std::map<Node, std::size_t> others_;
};

}  // namespace scn
