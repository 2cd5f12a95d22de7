#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <unordered_map>
#include <utility>

#include "scenarios/model/waits/collective_waits.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {
namespace {

/// What the model knows of a send or receive besides its arguments.
struct P2pState {
  std::uint32_t collectives_before : 30;  ///< earlier all_to_all, gather and scatter calls that use its queue
  std::uint32_t cold : 1;                 ///< no warm_up has connected its peer
  std::uint32_t maybe_connected : 1;      ///< such a collective may have connected its peer
};

class Pairs {
 public:
  explicit Pairs(Analysis& analysis)
      : analysis_(analysis),
        graph_(analysis.graph),
        program_(analysis.program),
        matching_(analysis.matching) {
    for (int rank = 0; rank < program_.ranks(); ++rank) states_.push_back(states_of(rank));
  }

  void add() {
    for (int rank = 0; rank < program_.ranks(); ++rank) {
      for (const Sequence sequence : matching_.sequences(rank)) {
        if (sequence.is_p2p()) add_sequence(rank, sequence);
      }
    }
    add_handshakes();
  }

 private:
  /// By step; empty if the rank has no send or receive.
  [[nodiscard]] std::vector<P2pState> states_of(int rank) {
    std::vector<Call>& sharers = queue_sharers_.emplace_back();
    const auto& steps = program_.steps_of(rank);
    std::vector<P2pState> states;
    std::vector<bool> warm;
    std::map<std::tuple<CommId, Op, int>, std::uint32_t> collectives;
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (!uses_peer_queues(step.op) || !sequence_of(program_, step)) continue;
      const int peer = program_.comms[step.comm].member(step.peer);
      if (!is_p2p(step.op)) {
        if (step.count > 0 && !step.captured) sharers.push_back({rank, index});
        if (step.count > 0)
          collectives[{step.comm, step.op, step.op == Op::all_to_all ? 0 : peer}] += step.captured ? 0 : 1;
        continue;
      }
      if (warm.empty()) warm = warm_steps(program_, rank);
      states.resize(steps.size());
      P2pState& state = states[index] = {0, warm[index] ? 0U : 1U, 0};
      const bool sends = step.op == Op::send;
      for (const auto& [op, root] : {std::pair(Op::all_to_all, 0),
                                     {Op::gather, sends ? peer : rank},
                                     {Op::scatter, sends ? rank : peer}}) {
        const auto found = collectives.find({step.comm, op, root});
        if (found == collectives.end()) continue;
        state.collectives_before += found->second;
        state.maybe_connected = 1;
      }
    }
    return states;
  }

  [[nodiscard]] P2pState state_of(Call call) const { return states_[call.rank][call.step]; }

  /// The rank's first call in one direction with one peer, whether it is captured or not. It may have none.
  [[nodiscard]] Call first_call(int rank, Sequence sequence) const {
    Call first{rank, kNoStep};
    for (const bool captured : {false, true}) {
      sequence.captured = captured;
      const Matching::Calls calls = matching_.calls(rank, sequence);
      if (!calls.empty()) first.step = std::min(first.step, calls[0]);
    }
    return first;
  }

  void add_sequence(int rank, Sequence sequence) {
    const int peer = sequence.peer;
    const bool sends = sequence.kind == Sequence::Kind::send;
    const Matching::Calls own = matching_.calls(rank, sequence);
    if (const Call first{rank, own[0]};
        peer != rank && state_of(first).cold != 0 && first == first_call(rank, sequence))
      add_connection(first, first_call(peer, sequence.opposite(rank)));
    if (sequence.captured) return;
    bool agreed = true;
    const Matching::Calls theirs = matching_.calls(peer, sequence.opposite(rank));
    for (std::size_t turn = 0; turn < own.size(); ++turn) {
      const Call call{rank, own[turn]};
      const Call partner{peer, Matching::at_turn(theirs, turn)};
      const bool lacking = partner.step == kNoStep;
      // An empty receive may read nothing, and so wait for nothing.
      graph_.add(graph_.finished(call), lacking ? graph_.absence(peer) : graph_.started(partner),
                 sends ? Rule::send : Rule::recv, !sends && analysis_.step(call).count > 0);
      const std::uint32_t before = state_of(call).collectives_before;
      const bool displaced = lacking || state_of(partner).collectives_before > before;
      if (displaced && std::exchange(agreed, false)) find_stand_in(call, peer, before);
      if (lacking) continue;
      if (analysis_.launches_in_turn && peer < rank) {
        graph_.may_wait(analysis_.launch(call), graph_.returned(analysis_.launcher(partner)),
                        Rule::one_thread);
      }
      if (sends && agreed) agreed = compare(call, partner, before == state_of(partner).collectives_before);
    }
  }

  /// A call whose partner is missing, or comes too late, takes the place of a message of the peer's next
  /// all_to_all, gather or scatter.
  void find_stand_in(Call call, int peer, std::uint32_t collectives_before) {
    const Step& own = analysis_.step(call);
    const bool sends = own.op == Op::send;
    for (const Call other : queue_sharers_[peer]) {
      const Step& step = analysis_.step(other);
      if (step.comm != own.comm) continue;
      const int root = (step.op == Op::gather) == sends ? peer : call.rank;
      if (step.op != Op::all_to_all && program_.comms[step.comm].member(step.peer) != root) continue;
      if (collectives_before-- > 0) continue;
      return analysis_.findings.push_back(
          {Rule::crossed_peer_queue, {std::min(call, other), std::max(call, other)}});
    }
  }

  bool compare(Call send, Call recv, bool same_queue_place) {
    auto rule = difference(analysis_.step(send), analysis_.step(recv));
    if (!rule && !same_queue_place) rule = Rule::crossed_peer_queue;
    if (!rule && expects_other_payload(analysis_.step(recv), analysis_.step(send)))
      analysis_.findings.push_back({Rule::other_payload, {recv, send}});
    if (rule) analysis_.findings.push_back({*rule, {std::min(send, recv), std::max(send, recv)}});
    return !rule;
  }

  /// `partner` is the peer's first call in the opposite direction, if it has one.
  void add_connection(Call call, Call partner) {
    const bool lacking = partner.step == kNoStep;
    const Node awaited = lacking ? graph_.absence(partner.rank) : graph_.entered(analysis_.launcher(partner));
    const bool certain =
        state_of(call).maybe_connected == 0 && (lacking || state_of(partner).maybe_connected == 0);
    graph_.add(analysis_.launch(call), awaited, Rule::connect_peer, certain);
    const std::size_t own = connecting(call);
    if (lacking) {
      connecting_[own].absent = partner.rank;
    } else {
      links_.emplace_back(own, connecting(partner));
    }
    if (certain && call.rank < partner.rank) check_facing(call, partner.rank);
  }

  /// The first call of `rank` that connects `peer`, and the directions that its launch connects.
  [[nodiscard]] std::pair<Call, int> first_connection(int rank, CommId comm, int peer) const {
    std::pair<Call, int> first{{rank, kNoStep}, 0};
    for (const bool sends : {true, false}) {
      const Call call =
          first_call(rank, {comm, sends ? Sequence::Kind::send : Sequence::Kind::recv, false, peer});
      if (call.step == kNoStep || state_of(call).cold == 0 || state_of(call).maybe_connected != 0) continue;
      const int direction = sends ? 1 : -1;
      if (first.first.step != kNoStep && analysis_.launch(call) == analysis_.launch(first.first)) {
        first = {std::min(call, first.first), 0};
      } else if (call < first.first) {
        first = {call, direction};
      }
    }
    return first;
  }

  /// The handshake's tag holds the distance between the peers but not the direction.
  void check_facing(Call call, int peer) {
    const Step& step = analysis_.step(call);
    const Comm& comm = program_.comms[step.comm];
    if (2 * std::abs(comm.local_rank(call.rank) - step.peer) != comm.size()) return;
    const auto [own, direction] = first_connection(call.rank, step.comm, peer);
    const auto [theirs, their_direction] = first_connection(peer, step.comm, call.rank);
    if (own == call && theirs.step != kNoStep && direction != -their_direction) {
      analysis_.findings.push_back({Rule::facing_connections, {own, theirs}});
    }
  }

  std::size_t connecting(Call call) {
    const auto [found, added] = index_of_.try_emplace(analysis_.launch(call), connecting_.size());
    if (added) connecting_.push_back({analysis_.launch(call), analysis_.launcher(call)});
    return found->second;
  }

  /// Nobody leaves until its peers have made all of their own connections, and so on through their peers.
  void add_handshakes() {
    boost::disjoint_sets_with_storage<> sets(connecting_.size());
    for (const auto& [own, partner] : links_) sets.union_set(own, partner);
    std::vector<Node> all(connecting_.size(), kNoNode);
    for (std::size_t index = 0; index < connecting_.size(); ++index) {
      const Connecting& one = connecting_[index];
      Node& junction = all[sets.find_set(index)];
      if (junction == kNoNode) junction = graph_.junction();
      graph_.must_wait(junction, graph_.entered(one.launcher), Rule::handshake);
      if (one.absent >= 0) graph_.must_wait(junction, graph_.absence(one.absent), Rule::handshake);
      graph_.may_wait(one.launch, junction, Rule::handshake);
      analysis_.connecting.push_back(one.launcher);
      hold_collectives(one.launch, one.launcher, junction);
    }
  }

  /// A launch turns to its collectives only after its handshake, and their other members wait for that.
  void hold_collectives(Node launch, Call launcher, Node handshake) {
    const auto [first, end] = analysis_.connected_collectives.equal_range(launch);
    if (first == end) return;
    const Node peers_connected = graph_.junction(launcher);
    graph_.must_wait(peers_connected, graph_.entered(launcher), Rule::launch);
    graph_.may_wait(peers_connected, handshake, Rule::connect_order);
    for (auto collective = first; collective != end; ++collective)
      graph_.must_wait(collective->second, peers_connected, Rule::connect_order);
  }

  /// A launch that connects.
  struct Connecting {
    Node launch;
    Call launcher;
    int absent = -1;
  };

  Analysis& analysis_;
  WaitGraph& graph_;
  const Program& program_;
  const Matching& matching_;
  std::vector<std::vector<P2pState>> states_;
  std::vector<std::vector<Call>> queue_sharers_;  ///< by rank: its all_to_all, gather and scatter
  std::vector<Connecting> connecting_;
  std::unordered_map<Node, std::size_t> index_of_;
  std::vector<std::pair<std::size_t, std::size_t>> links_;
};

}  // namespace

void add_pair_waits(Analysis& analysis) { Pairs(analysis).add(); }

}  // namespace scn
