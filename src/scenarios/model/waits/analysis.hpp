#pragma once

#include <set>
#include <unordered_map>

#include "scenarios/model/graph/wait_graph.hpp"
#include "scenarios/model/model.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {

/// The order in which a group launches its communicators: as written before NCCL 2.26, by a hash since.
enum class GroupOrder : std::uint8_t { as_written, ascending, descending };

/// A program with every wait that the rules give it, and every finding. predict() and observe() both start
/// here. The program and the deployment must outlive it.
struct Analysis {
  Analysis(const Program& the_program, const Deployment& the_deployment,
           GroupOrder order = GroupOrder::as_written);

  [[nodiscard]] const Step& step(Call call) const { return step_at(program, call); }
  [[nodiscard]] int process_of(int rank) const { return deployment.process(rank); }
  [[nodiscard]] bool share_gpu(int rank, int other) const { return deployment.share_gpu(rank, other); }

  /// The node after which a stream's step or a transfer is NCCL's or the GPU's; otherwise kNoNode.
  [[nodiscard]] Node launch(Call call) const { return launches_[graph.entered(call) / 4]; }
  void set_launch(Call call, Node node) { launches_[graph.entered(call) / 4] = node; }
  /// The call that launches it: itself, a group_end or a graph_launch.
  [[nodiscard]] Call launcher(Call call) const { return graph.owner(launch(call), call.rank); }
  /// The node at which the step lets its stream go on. A launch on several streams holds them all to its end.
  [[nodiscard]] Node released(Call call) const;

  const Program& program;
  const Deployment& deployment;
  const GroupOrder group_order;
  /// One thread drives every rank, and each launch returns only when its kernel has ended.
  const bool launches_in_turn;
  const Matching matching{program};
  WaitGraph graph;
  std::vector<Finding> findings;
  std::vector<Call> connecting;  ///< launchers that may connect a peer or an algorithm
  /// By launcher, the end of a launch that a non-blocking communicator makes in the background.
  std::map<Call, Node> background_launches;
  /// By launch: for each collective that it may connect, the junction at which all members are connecting it.
  std::multimap<Node, Node> connected_collectives;
  std::set<std::pair<int, ThreadId>> legacy_users;  ///< the (rank, thread) of all work on a legacy stream
  std::vector<GroupOrder> other_orders;             ///< those that would change some group
  std::map<Call, Call> relaunches;                  ///< for a graph_launch, the next of the same graph
  std::map<Call, Node> joined_ends;                 ///< for the transfers of launches on several streams

 private:
  std::vector<Node> launches_;
};

// The parts that build it, in order.

/// Each rank's own waits, and those of collectives, barriers and initialisation.
void add_rank_waits(Analysis& analysis);
/// Pairs sends with receives.
void add_pair_waits(Analysis& analysis);
/// Finalize, destroy and abort, between ranks.
void add_closing_waits(Analysis& analysis);
/// Calls that are refused, too early, or race between threads.
void find_misuse(Analysis& analysis);
/// Variables that differ between ranks, where NCCL needs them alike.
void find_different_settings(Analysis& analysis);
/// Ranks that use communicators with shared resources in different orders.
void find_crossed_sharing(Analysis& analysis);
void find_stale_reads(Analysis& analysis);
void find_early_deregistrations(Analysis& analysis);
/// Work on a communicator beside a running graph, under NCCL_GRAPH_MIXING_SUPPORT=0.
void find_mixed_graphs(Analysis& analysis);
/// device_sync beside another thread's capture.
void find_spoilt_captures(Analysis& analysis);

/// Where a collective stands among those of its group and communicator: (index, how many).
using GroupPlace = std::pair<std::uint32_t, std::uint32_t>;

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
