#pragma once

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "scenarios/model/facts.hpp"

namespace scn {

/// The four moments of a step: two on the host and two on the GPU.
enum class Moment : std::uint8_t { entered, returned, started, finished };

using Node = std::uint32_t;
inline constexpr Node kNoNode = std::numeric_limits<Node>::max();

/// Says what waits for what. A node is a moment of a step, and it comes only after every node that it has an
/// edge to. An edge is certain if the wait happens on every stack, and possible otherwise.
///
/// For example, two ranks each call `recv` and then `send` on one stream, and are already connected:
///
///     rank 0: recv.finished ──(recv)──────────► rank 1: send.started
///             ▲                                         │ (stream-order)
///             │ (stream-order)                          ▼
///     rank 0: send.started  ◄─────────(recv)─── rank 1: recv.finished
///
/// The four edges are certain and form a cycle, so these moments never come, and the verdict is `hang`. If
/// the ranks send first, the cycle has the edge send.finished ─► recv.started. That wait is only possible,
/// because NCCL may buffer the message, so the verdict is `may-hang`.
///
/// There are two more kinds of node. An absence never comes: it stands for a call that a rank does not make.
/// A junction stands for "all of these", so that a collective of n ranks takes only 2n edges.
class WaitGraph {
 public:
  struct Edge {
    std::uint64_t to : 28;
    std::uint64_t next : 28;  ///< the same node's next edge; 0 ends the list
    std::uint64_t rule_index : 7;
    std::uint64_t certain : 1;

    [[nodiscard]] Rule rule() const { return static_cast<Rule>(rule_index); }
  };

  explicit WaitGraph(const Program& program);

  [[nodiscard]] Node node(Call call, Moment moment) const {
    return (first_step_[call.rank] + call.step) * 4 + static_cast<Node>(moment);
  }
  [[nodiscard]] Node entered(Call call) const { return node(call, Moment::entered); }
  [[nodiscard]] Node returned(Call call) const { return node(call, Moment::returned); }
  [[nodiscard]] Node started(Call call) const { return node(call, Moment::started); }
  [[nodiscard]] Node finished(Call call) const { return node(call, Moment::finished); }
  /// Never comes: the rank lacks a call that another waits for.
  [[nodiscard]] Node absence(int rank) const { return moments_ + static_cast<Node>(rank); }

  /// Adds a junction that belongs to the call `owner`. With no owner, several ranks share it.
  Node junction(Call owner = {-1, kNoStep});

  /// These ignore kNoNode as a target.
  void must_wait(Node from, Node to, Rule rule) { add(from, to, rule, true); }
  void may_wait(Node from, Node to, Rule rule) { add(from, to, rule, false); }
  [[gnu::always_inline]] void add(Node from, Node to, Rule rule, bool certain) {
    if (to == kNoNode) return;
    if (edges_.size() >= kLargest) refuse_size();
    const Edge edge{to, first_edge_[from], static_cast<std::uint64_t>(rule), certain ? 1U : 0U};
    // As one word. GCC would store the fields in turn, and stall on reading each back for the next.
    edges_.push_back(std::bit_cast<Edge>(std::bit_cast<std::uint64_t>(edge)));
    first_edge_[from] = static_cast<std::uint32_t>(edges_.size() - 1);
  }

  /// The abortable waits of `node` end at `abort`, if that comes first.
  struct Rescue {
    Node node;
    Node abort;
  };
  std::vector<Rescue> rescues;

  [[nodiscard]] Node size() const { return static_cast<Node>(first_edge_.size()); }
  [[nodiscard]] Node steps() const { return moments_ / 4; }
  [[nodiscard]] bool is_moment(Node node) const { return node < moments_; }
  [[nodiscard]] bool is_absence(Node node) const { return node >= moments_ && node < first_junction_; }
  [[nodiscard]] bool is_shared(Node node) const { return node >= first_junction_ && owner(node).rank < 0; }
  [[nodiscard]] bool on_host(Node node) const { return is_moment(node) && moment(node) <= Moment::returned; }
  [[nodiscard]] static Moment moment(Node node) { return static_cast<Moment>(node % 4); }
  /// An absence has a rank and no step.
  [[nodiscard]] Call owner(Node node) const;
  /// The same, with no search, for a node that is known to belong to the rank.
  [[nodiscard]] Call owner(Node node, int rank) const {
    return is_moment(node) ? Call{rank, node / 4 - first_step_[rank]} : owner(node);
  }

  /// A walk comes back for the rank's next step only after every other rank.
  /// So this prefetches that step's memory now.
  [[nodiscard, gnu::always_inline]] std::uint32_t first_edge(Node node) const {
    constexpr std::size_t kAhead = 16;
    const std::uint32_t index = first_edge_[node];
    __builtin_prefetch(&first_edge_[std::min(node + kAhead, first_edge_.size() - 1)]);
    __builtin_prefetch(&edges_[std::min(index + kAhead, edges_.size() - 1)]);
    return index;
  }
  [[nodiscard]] const Edge& edge(std::uint32_t index) const { return edges_[index]; }

  template <class Visit>
  void each_edge(Node node, Visit visit) const {
    for (std::uint32_t index = first_edge(node); index != 0; index = edges_[index].next) visit(edges_[index]);
  }

 private:
  static constexpr std::size_t kLargest = 1U << 27U;
  [[noreturn]] static void refuse_size();

  std::vector<std::uint32_t> first_step_;
  Node moments_ = 0;
  Node first_junction_ = 0;
  std::vector<std::uint32_t> first_edge_;
  std::vector<Edge> edges_;
  std::vector<Call> owners_;
};

}  // namespace scn
