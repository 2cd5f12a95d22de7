#pragma once

#include <map>

#include "scenarios/model/graph/deadlock_search.hpp"
#include "scenarios/model/waits/analysis.hpp"

namespace scn {

/// Who waits for whom once everything that can still happen has happened.
///
/// It reduces the wait graph to one vertex for the call that each thread is stuck in, and one for the launch
/// that each stream is stuck at. The culprits are the ranks of the vertices with `root_cause`.
class WaitFor {
 public:
  struct Arc {
    std::size_t to;
    Rule rule;
    bool certain;
    Call awaited;                       ///< the step waited for, which may lie beyond `to`
    Rule behind = Rule::program_order;  ///< what keeps that step behind `to`
    Call waiter;                        ///< the step that waits, which may be any member of a group
  };
  struct Vertex {
    enum class Kind : std::uint8_t {
      host,
      stream,
      absence,   ///< a rank lacks the call; it leads on to wherever that rank is stuck
      junction,  ///< several ranks wait for the same several others
    };
    Kind kind;
    Call call;  ///< for a stream that runs a group, the member that is stuck
    std::vector<Arc> arcs;
    std::size_t component = 0;
    bool root_cause = false;  ///< on a cycle or at an end that waits for nothing else
  };

  WaitFor(const Analysis& analysis, const DeadlockSearch& search);

  [[nodiscard]] const std::vector<Vertex>& vertices() const { return vertices_; }

 private:
  /// Whether the step has been handed to NCCL or the GPU.
  [[nodiscard]] bool launched(Call call) const;
  std::size_t add_vertex(Vertex::Kind kind, Call call, std::vector<Node> nodes);
  void add_positions(int rank);
  void add_arcs(std::size_t from);
  void add_arc(std::vector<Arc>& arcs, Node target, Rule rule, bool certain);
  [[nodiscard]] bool is_in_call(Call call) const;
  [[nodiscard]] std::size_t thread_vertex(Call call) const;
  void find_root_causes();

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
