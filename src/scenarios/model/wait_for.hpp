#pragma once

#include <map>

#include "scenarios/model/analysis.hpp"
#include "scenarios/model/outlook.hpp"

namespace scn {

/// Who waits for whom once everything that can still happen has: the wait graph, reduced to the call that
/// each thread is stuck in and the first operation that each stream is stuck at.
class WaitFor {
 public:
  struct Arc {
    std::size_t to;
    Rule rule;
    bool certain;
    Call awaited;                       ///< the step waited for, which may lie beyond `to`
    Rule behind = Rule::program_order;  ///< what keeps that step behind `to`
  };
  struct Vertex {
    enum class Kind : std::uint8_t {
      host,
      stream,
      absence,   ///< a rank lacks the call; it leads on to wherever that rank is stuck
      junction,  ///< several ranks wait for the same several others
    };
    Kind kind;
    Call call;
    std::vector<Arc> arcs;
    std::size_t component = 0;
    bool root_cause = false;  ///< on a cycle or at an end that waits for nothing else
  };

  WaitFor(const Analysis& analysis, const Outlook& outlook);

  [[nodiscard]] const std::vector<Vertex>& vertices() const { return vertices_; }
  /// The vertex of a thread, if it is stuck.
  [[nodiscard]] const Vertex* host(int rank, ThreadId thread) const;
  /// Whether the step has been handed to NCCL or the GPU.
  [[nodiscard]] bool launched(Call call) const;

 private:
  std::size_t add_vertex(Vertex::Kind kind, Call call, std::vector<Node> nodes);
  void add_positions(int rank);
  void add_arcs(std::size_t from);
  void add_arc(std::vector<Arc>& arcs, Node target, Rule rule, bool certain);
  [[nodiscard]] std::size_t thread_vertex(Call call) const;
  void find_root_causes();

  const Analysis& analysis_;
  const WaitGraph& graph_;
  const Outlook& outlook_;
  std::vector<Vertex> vertices_;
  std::vector<std::vector<Node>> nodes_;  ///< by vertex, the nodes whose waits are its own
  std::map<std::pair<int, ThreadId>, std::size_t> hosts_;
  std::map<std::tuple<int, ThreadId, StreamId>, std::size_t> streams_;
  std::map<Node, std::size_t> others_;
};

}  // namespace scn
