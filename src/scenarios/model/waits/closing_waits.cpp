#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "scenarios/model/waits/implicit_sync.hpp"

namespace scn {
namespace {

class Closings {
 public:
  explicit Closings(Analysis& analysis)
      : analysis_(analysis), graph_(analysis.graph), program_(analysis.program) {}

  void add() {
    for (int rank = 0; rank < program_.ranks(); ++rank) read_rank(rank);
    for (const auto& [comm, members] : members_) add_comm(comm, members);
    if (!cut_short_.empty()) add_waits_for_aborted();
  }

 private:
  struct Member {
    bool initialised = false;
    Call finalize;
    Call release;
    /// The end of each graph that exists when it first closes, and whether that graph is sure to hold it.
    std::vector<std::pair<Node, bool>> graphs_destroyed;
  };
  struct Graph {
    std::map<CommId, bool> comms;  ///< with whether it has real work there: NCCL may drop an empty collective
    std::set<CommId> holds;
  };

  void read_rank(int rank) {
    const auto& steps = program_.steps_of(rank);
    std::map<ObjectId, Graph> graphs;
    std::map<CommId, std::vector<Call>> launched;
    const bool any_abort = std::ranges::any_of(steps, aborts);
    const auto release = [&](const Graph& graph, Node destroyed) {
      for (const CommId comm : graph.holds)
        members_[comm][rank].graphs_destroyed.emplace_back(destroyed, graph.comms.at(comm));
    };
    ObjectId capturing = 0;
    std::multimap<StepIndex, Call> watchdogs;  // by the call that they wait for
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      const Call call{rank, index};
      if (step.op == Op::comm_init) members_[step.comm][rank].initialised = true;
      if (step.op == Op::capture_begin) capturing = step.object;
      if (is_captured_transfer(step) && program_.comms[step.comm].size() > 1)
        graphs[capturing].comms[step.comm] |= is_p2p(step.op) || step.count > 0;
      if (step.op == Op::graph_destroy) {
        release(graphs[step.object], graph_.entered(call));
        graphs.erase(step.object);
      }
      if (aborts(step)) {
        const StepIndex awaited = call_before_abort(steps, index);
        if (awaited == kNoStep) add_abort(graph_.entered(call), std::exchange(launched[step.comm], {}));
        if (awaited != kNoStep) watchdogs.emplace(awaited, call);
      }
      if (!uses_comm(step.op) || analysis_.launch(call) == kNoNode) continue;
      if (any_abort && !releases_comm(step.op)) launched[step.comm].push_back(call);
      if (!closes_comm(step.op)) continue;
      Member& member = members_[step.comm][rank];
      (releases_comm(step.op) ? member.release : member.finalize) = call;
      for (auto& [id, graph] : graphs) {
        if (graph.comms.contains(step.comm)) graph.holds.insert(step.comm);
      }
    }
    for (const auto& [id, graph] : graphs) release(graph, graph_.absence(rank));
    for (const auto& [awaited, abort] : watchdogs) {
      const Node raised = graph_.junction(abort);
      graph_.must_wait(raised, graph_.entered(abort), Rule::launch);
      graph_.must_wait(raised, graph_.returned({rank, awaited}), Rule::watchdog);
      graph_.must_wait(graph_.returned(abort), raised, Rule::launch);
      add_abort(raised, launched[analysis_.step(abort).comm]);
    }
  }

  /// From the node `raised` on, the `earlier` calls give up.
  void add_abort(Node raised, const std::vector<Call>& earlier) {
    for (const Call call : earlier) {
      graph_.rescues.push_back({graph_.finished(call), raised});
      // A blocking call that is stuck on the host cannot be aborted.
      if (!program_.comms[analysis_.step(call).comm].blocking)
        graph_.rescues.push_back({analysis_.launch(call), raised});
    }
    for (auto call = earlier.rbegin(); call != earlier.rend(); ++call) {
      const Step& step = analysis_.step(*call);
      if (!is_transfer(step.op) || step.captured) continue;
      // A long run of unsynchronised work needs no proof for each operation.
      constexpr std::ptrdiff_t kMostSearches = 64;
      if (call - earlier.rbegin() < kMostSearches && AfterStep(graph_, *call).holds_for(raised)) {
        if (is_collective(step.op) && step.count > 0) break;
        continue;
      }
      cut_short_.emplace(graph_.started(*call), call->rank);
    }
  }

  /// Whoever waits for an operation that its rank may abort first may wait for ever.
  void add_waits_for_aborted() {
    std::vector<std::pair<Node, int>> waiters;
    for (Node node = 0; node < graph_.size(); ++node) {
      const std::size_t before = waiters.size();
      std::size_t callers = 0;
      graph_.each_edge(node, [&](const WaitGraph::Edge& edge) {
        callers += graph_.is_moment(edge.to) ? 1 : 0;
        const auto found = cut_short_.find(edge.to);
        if (found != cut_short_.end() && is_abortable(edge.rule())) waiters.emplace_back(node, found->second);
      });
      if (graph_.is_shared(node) && callers == 1) waiters.resize(before);  // it would only wait for itself
    }
    for (const auto& [node, rank] : waiters) graph_.may_wait(node, graph_.absence(rank), Rule::peer_aborted);
  }

  void add_comm(CommId id, const std::map<int, Member>& members) {
    const Comm& comm = program_.comms[id];
    const auto closes_at_all = [](const auto& entry) {
      return entry.second.release.step != kNoStep || entry.second.finalize.step != kNoStep;
    };
    if (std::ranges::none_of(members, closes_at_all)) return;
    const Node all_closing = graph_.junction();
    const Node all_releasing = graph_.junction();
    const Node aborted = graph_.junction();
    bool all_held = true;
    const Member nothing;
    for (const int rank : comm.members()) {
      const auto found = members.find(rank);
      const Member& member = found == members.end() ? nothing : found->second;
      all_held &= member.release.step != kNoStep &&
                  std::ranges::any_of(member.graphs_destroyed, &std::pair<Node, bool>::second);
      if (comm.origin == Comm::Origin::manual && !member.initialised) continue;
      const auto entry = [&](Call call) {
        return call.step == kNoStep ? graph_.absence(rank) : graph_.entered(analysis_.launcher(call));
      };
      graph_.must_wait(all_closing, entry(first_close(member)), Rule::close_peers);
      graph_.must_wait(all_releasing, entry(member.release), Rule::close_peers);
      if (member.release.step != kNoStep && aborts(analysis_.step(member.release))) {
        graph_.must_wait(aborted, graph_.absence(rank), Rule::peer_aborted);
      }
    }
    for (const auto& entry : members) {
      const Member& member = entry.second;
      for (const Call call : {member.finalize, member.release}) {
        if (call.step == kNoStep) continue;
        const Node waiter = analysis_.launch(call);
        graph_.may_wait(waiter, call == member.finalize ? all_closing : all_releasing, Rule::close_peers);
        const bool aborts_later = member.release.step != kNoStep && aborts(analysis_.step(member.release));
        if (!aborts_later) graph_.may_wait(waiter, aborted, Rule::peer_aborted);
        if (call != first_close(member)) continue;
        // Of the ranks in one process, only the last to destroy or abort does the waiting.
        for (const auto& [destroyed, sure] : member.graphs_destroyed)
          graph_.add(waiter, destroyed, Rule::graph, sure && (call == member.finalize || all_held));
      }
    }
  }

  static Call first_close(const Member& member) {
    return member.finalize.step != kNoStep ? member.finalize : member.release;
  }

  Analysis& analysis_;
  WaitGraph& graph_;
  const Program& program_;
  std::map<CommId, std::map<int, Member>> members_;
  std::map<Node, int> cut_short_;
};

}  // namespace

void add_closing_waits(Analysis& analysis) {
  if (analysis.program.any_step([](const Step& step) { return closes_comm(step.op) || step.aborting; }))
    Closings(analysis).add();
}

}  // namespace scn
