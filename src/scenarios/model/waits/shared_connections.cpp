// Communicators that share resources also share their connections. So a call takes the data of whichever call
// its peer makes next on any of them, and the ranks must use them in one order.
#include <algorithm>
#include <map>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {
namespace {

/// For each rank, its calls that travel on the same connections, in the order of their launch.
using Users = std::map<int, std::vector<Call>>;

/// The rank's transfers on communicators that may share resources. NCCL orders a group's communicators alike
/// on every rank.
std::vector<Call> sharing_calls(const Program& program, int rank) {
  std::vector<Call> calls;
  const auto& steps = program.steps_of(rank);
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (is_transfer(step.op) && (is_p2p(step.op) || step.count != 0) && step.launched_by != kNoStep &&
        program.comms[step.comm].size() > 1 && program.comms[step.comm].holds(step.peer))
      calls.push_back({rank, index});
  }
  std::ranges::stable_sort(calls, {}, [&](Call call) {
    const Step& step = steps[call.step];
    return std::pair(step.launched_by, step.replayed ? kWorld : step.comm);
  });
  return calls;
}

/// At the first place where the ranks use different communicators, names all but a majority.
void compare_orders(Analysis& analysis, const Users& users) {
  for (std::size_t place = 0;; ++place) {
    std::map<CommId, std::vector<Call>> sides;
    for (const auto& [rank, calls] : users) {
      if (place < calls.size()) sides[analysis.step(calls[place]).comm].push_back(calls[place]);
    }
    if (sides.empty()) return;
    if (sides.size() == 1) continue;
    const std::vector<Call>& one = sides.begin()->second;
    const std::vector<Call>& other = sides.rbegin()->second;
    for (const auto& [own, rest] : {std::tie(one, other), std::tie(other, one)}) {
      if (own.size() > rest.size()) continue;
      for (const Call call : own) analysis.findings.push_back({Rule::crossed_sharing, {call, rest.front()}});
    }
    return;
  }
}

}  // namespace

void find_crossed_sharing(Analysis& analysis) {
  const Program& program = analysis.program;
  std::map<CommId, std::vector<CommId>> families;
  for (std::size_t id = 0; id < program.comms.size(); ++id)
    families[resource_owner(program, static_cast<CommId>(id))].push_back(static_cast<CommId>(id));
  if (families.size() == program.comms.size()) return;

  std::map<std::pair<CommId, CommId>, Users> collectives;  // by two communicators
  std::map<std::tuple<CommId, int, int>, Users> messages;  // by family, sender and receiver
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (const Call call : sharing_calls(program, rank)) {
      const Step& step = analysis.step(call);
      const CommId owner = resource_owner(program, step.comm);
      if (is_p2p(step.op)) {
        const int peer = program.comms[step.comm].member(step.peer);
        const bool sends = step.op == Op::send;
        if (peer != rank) messages[{owner, sends ? rank : peer, sends ? peer : rank}][rank].push_back(call);
        continue;
      }
      for (const CommId other : families[owner]) {
        if (other != step.comm && program.comms[other].local_rank(rank) >= 0)
          collectives[std::minmax(step.comm, other)][rank].push_back(call);
      }
    }
  }
  for (const auto& [comms, users] : collectives) compare_orders(analysis, users);
  for (const auto& [pair, users] : messages) compare_orders(analysis, users);
}

}  // namespace scn
