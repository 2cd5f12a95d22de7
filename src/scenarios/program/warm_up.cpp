#include "scenarios/program/warm_up.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace scn {
namespace {

/// NCCL chooses the algorithm by size, but makes the same choice for everything this large.
constexpr std::uint64_t kLargestBytes = 256U << 20U;

/// What one warm_up covers.
class Stretch {
 public:
  void note_open(const std::set<CommId>& comms) {
    for (const CommId comm : comms) ++open_on_[comm];
  }

  void note_transfer(const Program& program, int rank, const Step& step) {
    const Comm& comm = program.comms[step.comm];
    if ((is_p2p(step.op) || has_root(step.op)) && !comm.holds(step.peer)) return;
    const int self = comm.local_rank(rank);
    if (is_p2p(step.op)) {
      const auto [from, to] = step.op == Op::send ? std::pair(self, step.peer) : std::pair(step.peer, self);
      senders_[{step.comm, (to - from + comm.size()) % comm.size()}].insert(from);
    }
    if (!is_collective(step.op) || step.count == 0) return;
    const std::uint64_t block = size_of(step.type) * widest(step, comm.size());
    const std::uint64_t count = std::clamp<std::uint64_t>(kLargestBytes / block, 1, step.count);
    launches_[{step.launched_by, step.comm}].emplace_back(step.op, count, step.type, step.reduction,
                                                          step.peer);
  }

  void end_rank() {
    for (auto& [launch, shapes] : launches_) groups_.emplace(launch.second, std::move(shapes));
    launches_.clear();
  }

  std::vector<WarmUpRound> rounds(const Program& program) {
    const auto usable = [&](CommId comm) { return open_on_[comm] == program.comms[comm].size(); };
    std::vector<WarmUpRound> all;
    for (const auto& [comm, shapes] : groups_) {
      if (!usable(comm)) continue;
      all.push_back({.comm = comm});
      for (const auto& [op, count, type, reduction, root] : shapes) {
        all.back().collectives.push_back(
            {.count = count, .peer = root, .comm = comm, .op = op, .type = type, .reduction = reduction});
      }
    }
    for (const auto& [ring, senders] : senders_) {
      const auto [comm, distance] = ring;
      if (usable(comm)) all.push_back({.comm = comm, .senders = senders, .distance = distance});
    }
    return all;
  }

 private:
  using Shapes = std::vector<std::tuple<Op, std::uint64_t, DataType, Reduction, int>>;

  /// Blocks of `count` elements in the larger buffer of the root.
  static std::uint64_t widest(Step step, int ranks) {
    step.count = 1;
    const BufferShape shape = buffer_shape(step, step.peer, ranks);
    return std::max(shape.input, shape.output);
  }

  std::map<CommId, int> open_on_;
  std::map<std::pair<StepIndex, CommId>, Shapes> launches_;
  std::set<std::pair<CommId, Shapes>> groups_;
  std::map<std::pair<CommId, int>, std::set<int>> senders_;  ///< by communicator and distance
};

void follow_comms(const Step& step, std::set<CommId>& open) {
  if (step.op == Op::comm_init) open.insert(step.comm);
  if (operation(step.op).subject == Subject::new_comm && step.object != kNoComm) open.insert(step.object);
  if (closes_comm(step.op) || step.aborting) open.erase(step.comm);
}

}  // namespace

std::vector<Step> WarmUpRound::steps_of(const Program& program, int rank) const {
  const int self = program.comms[comm].local_rank(rank);
  if (self < 0) return {};
  std::vector<Step> steps = collectives;
  const int size = program.comms[comm].size();
  const int to = (self + distance) % size;
  const int from = (self - distance + size) % size;
  if (senders.contains(self)) steps.push_back({.count = 1, .peer = to, .comm = comm, .op = Op::send});
  if (senders.contains(from)) steps.push_back({.count = 1, .peer = from, .comm = comm, .op = Op::recv});
  return steps;
}

std::vector<std::vector<WarmUpRound>> plan_warm_ups(const Program& program) {
  std::vector<std::set<CommId>> open(program.steps.size());
  for (std::size_t id = 0; id < program.comms.size(); ++id) {
    if (program.comms[id].origin != Comm::Origin::set_up) continue;
    for (const int rank : program.comms[id].members()) open[rank].insert(static_cast<CommId>(id));
  }
  std::vector<Stretch> stretches;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    std::size_t passed = 0;
    for (const Step& step : program.steps_of(rank)) {
      follow_comms(step, open[rank]);
      if (step.op == Op::warm_up) {
        if (passed == stretches.size()) stretches.emplace_back();
        stretches[passed++].note_open(open[rank]);
      } else if (passed > 0 && is_transfer(step.op) && !step.replayed) {
        stretches[passed - 1].note_transfer(program, rank, step);
      }
    }
    for (Stretch& stretch : stretches) stretch.end_rank();
  }
  std::vector<std::vector<WarmUpRound>> plan;
  plan.reserve(stretches.size());
  for (Stretch& stretch : stretches) plan.push_back(stretch.rounds(program));
  return plan;
}

std::vector<bool> warm_steps(const Program& program, int rank) {
  const auto& steps = program.steps_of(rank);
  std::vector<bool> warm(steps.size());
  std::map<CommId, StepIndex> created;
  StepIndex warmed = kNoStep;
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (step.op == Op::warm_up) warmed = index;
    if (step.op == Op::comm_init) created[step.comm] = index;
    if (step.op == Op::comm_split || step.op == Op::comm_shrink) created[step.object] = index;
    if (warmed == kNoStep) continue;
    const auto found = created.find(step.comm);
    warm[index] = found == created.end() || found->second < warmed;
  }
  return warm;
}

std::uint64_t scratch_bytes(const Program& program, const std::vector<std::vector<WarmUpRound>>& plan,
                            int rank) {
  std::uint64_t bytes = 0;
  for (const auto& rounds : plan) {
    for (const WarmUpRound& round : rounds) {
      for (const Step& step : round.steps_of(program, rank)) {
        const BufferShape shape = program.shape_of(rank, step);
        bytes = std::max(bytes, std::max(shape.input, shape.output) * size_of(step.type));
      }
    }
  }
  return bytes;
}

}  // namespace scn
