#include "scenarios/model/hazards/hazards.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <set>
#include <utility>

#include "scenarios/model/waits/implicit_sync.hpp"

namespace scn {
namespace {

using State = DeadlockSearch::State;

// In nodes visited. A sweep visits all of them, so a large program gets one for each kind of rank only.
constexpr std::size_t kBudgetForEveryRank = 20'000'000;
constexpr std::size_t kBudget = 200'000'000;

bool is_held_by_lock(const Hazard& hazard) {
  return hazard.rule == Rule::driver_lock || hazard.rule == Rule::sharing_capture;
}

Node end_of_connecting(const Analysis& analysis, Call launcher) {
  const auto found = analysis.background_launches.find(launcher);
  return found == analysis.background_launches.end() ? analysis.graph.returned(launcher) : found->second;
}

/// Marks the nodes and all that they wait for, without passing through those marked before.
void mark_awaited(const WaitGraph& graph, std::vector<Node> open, bool certain_only,
                  std::vector<State>& marks) {
  while (!open.empty()) {
    const Node node = open.back();
    open.pop_back();
    if (std::exchange(marks[node], State::comes) == State::comes) continue;
    graph.each_edge(node, [&](const WaitGraph::Edge& edge) {
      if (edge.certain != 0 || !certain_only) open.push_back(edge.to);
    });
  }
}

/// Ranks with the same calls, whose peers stand at the same lines, are taken to have the same hazards.
std::size_t kind_of(const Analysis& analysis, const HazardCandidate& candidate) {
  std::size_t hash = candidate.thread;
  const auto& steps = analysis.program.steps_of(candidate.rank);
  for (StepIndex index = 0; index < steps.size(); ++index) {
    boost::hash_combine(hash, steps[index].line);
    boost::hash_combine(hash, steps[index].op);
    analysis.graph.each_edge(analysis.graph.finished({candidate.rank, index}),
                             [&](const WaitGraph::Edge& edge) {
                               boost::hash_combine(hash, edge.rule());
                               if (is_p2p(steps[index].op) && analysis.graph.is_moment(edge.to)) {
                                 boost::hash_combine(hash, analysis.step(analysis.graph.owner(edge.to)).line);
                               }
                             });
  }
  return hash;
}

/// How far one thread must get, and may have to get, before each node can come.
class Sweep {
 public:
  Sweep(const Analysis& analysis, const DeadlockSearch& search)
      : analysis_(analysis), graph_(analysis.graph), search_(search) {}

  /// Returns at the first hazard that is not due to sharing a GPU; keeps the first that is.
  std::optional<Hazard> run(const HazardCandidate& candidate) {
    propagate(candidate);
    std::vector<Call> holders;
    std::vector<Call> lockers;
    for (int rank = 0; rank < analysis_.program.ranks(); ++rank) {
      if (analysis_.process_of(rank) != analysis_.process_of(candidate.rank)) continue;
      const auto& steps = analysis_.program.steps_of(rank);
      for (StepIndex index = 0; index < steps.size(); ++index) {
        const Step& step = steps[index];
        if (!candidate.launches.empty() && (rank != candidate.rank || step.thread != candidate.thread) &&
            stalls_launches(analysis_.program, step)) {
          lockers.push_back({rank, index});
        }
        if (rank != candidate.rank && analysis_.share_gpu(rank, candidate.rank) && is_captured_transfer(step))
          examine_capture(candidate, {rank, index});
        if (!may_hold_others(step) || analysis_.launch({rank, index}) == kNoNode) continue;
        if (const auto hazard = examine(candidate, {rank, index})) return hazard;
        if (!candidate.launches.empty() && can_spin(step)) holders.push_back({rank, index});
      }
    }
    if (!lockers.empty() && !stalling) examine_lockers(candidate, lockers, holders);
    return std::nullopt;
  }

  /// The first in which a call stalls a launch. Any hazard without that is the simpler explanation.
  std::optional<Hazard> stalling;
  std::optional<Hazard> sharing;

 private:
  /// The thread's moments, in order; 0 is before its first.
  static std::uint32_t time(StepIndex step, Moment moment) {
    return 2 * step + 1 + static_cast<std::uint32_t>(moment);
  }

  /// An event's wait carries a kernel that spins elsewhere into a stream that others wait for. So does any
  /// work on the legacy stream, which waits for the blocking streams and holds them up in turn.
  [[nodiscard]] bool may_hold_others(const Step& step) const {
    const bool blocking_stream = analysis_.program.streams[step.stream].kind != StreamKind::non_blocking;
    return can_spin(step) || is_pageable_copy(step) || (step.op == Op::stream_wait && blocking_stream) ||
           (step.stream == kLegacyStream && runs_on_stream(step) && !step.captured);
  }

  void propagate(const HazardCandidate& candidate) {
    needs_.assign(graph_.size(), {});
    const auto& steps = analysis_.program.steps_of(candidate.rank);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      if (steps[index].thread != candidate.thread) continue;
      for (const Moment moment : {Moment::entered, Moment::returned}) {
        needs_[graph_.node({candidate.rank, index}, moment)] = {time(index, moment), time(index, moment)};
      }
    }
    // A connection that is made in the background counts as a part of its call.
    for (const auto& [kind, calls] : candidate.calls) {
      const bool connects = std::get<2>(kind);
      if (!connects) continue;
      for (const StepIndex index : calls) {
        const Call call{candidate.rank, index};
        needs_[end_of_connecting(analysis_, call)] = needs_[graph_.returned(call)];
      }
    }
    for (const Node node : search_.order()) {
      Need need = needs_[node];
      search_.each_wait(node, [&](Node target, const WaitGraph::Edge& edge) {
        need.may = std::max(need.may, needs_[target].may);
        if (edge.certain != 0) need.must = std::max(need.must, needs_[target].must);
      });
      needs_[node] = need;
    }
  }

  /// The sweep's bounds also count waits that are over by then, so each candidate's cycle is traced. Once
  /// that has cost too much, candidates are taken as they are.
  bool closes_cycle(const Hazard& hazard) {
    traced_ += graph_.size();
    if (traced_ > kBudget) return true;
    const std::vector<State> past = past_of(analysis_, hazard);
    std::vector<State> awaited = past;
    mark_awaited(graph_, {end_of_held(analysis_, hazard)}, false, awaited);
    const auto needed = [&](Node node) { return awaited[node] != past[node]; };
    if (!hazard.stalled)
      return needed(end_of_stalled(analysis_, hazard)) || needed(graph_.started(hazard.call));
    return past[graph_.returned(hazard.call)] != State::comes && needed(graph_.returned(*hazard.stalled));
  }

  /// Keeps the hazard if it is real and the first of its kind.
  void offer(std::optional<Hazard>& kept, const Hazard& hazard) {
    if (!kept && closes_cycle(hazard)) kept = hazard;
  }

  /// For each node, the thread's first moment that is sure to come after it.
  [[nodiscard]] std::vector<std::uint32_t> deadlines(const HazardCandidate& candidate) const {
    std::vector<std::uint32_t> before(graph_.size(), UINT32_MAX);
    for (const StepIndex step : candidate.launches)
      before[graph_.entered({candidate.rank, step})] = time(step, Moment::entered);
    std::for_each(search_.order().rbegin(), search_.order().rend(), [&](Node node) {
      search_.each_wait(node, [&](Node target, const WaitGraph::Edge& edge) {
        if (edge.certain != 0) before[target] = std::min(before[target], before[node]);
      });
    });
    return before;
  }

  /// How far the thread may have to get for the node, leaving out what its own call or launch waited for.
  [[nodiscard]] std::uint32_t awaited_by(Node node) const {
    std::uint32_t latest = 0;
    search_.each_wait(node, [&](Node target, const WaitGraph::Edge& edge) {
      if (class_of(edge.rule()) != RuleClass::structure) latest = std::max(latest, needs_[target].may);
    });
    return latest;
  }

  /// Likewise for launched work to let its stream go on.
  [[nodiscard]] std::uint32_t awaited_by(Call held) const {
    const auto by_step = [&](Call call) {
      return std::max(awaited_by(graph_.started(call)), awaited_by(graph_.finished(call)));
    };
    const Node end = analysis_.released(held);
    if (graph_.is_moment(end)) return by_step(held);
    std::uint32_t latest = 0;
    graph_.each_edge(
        end, [&](const WaitGraph::Edge& edge) { latest = std::max(latest, by_step(graph_.owner(edge.to))); });
    return latest;
  }

  /// Those of the thread's steps that return after the one moment and no later than the other.
  static std::span<const StepIndex> between(std::span<const StepIndex> steps, std::uint32_t after,
                                            std::uint32_t by) {
    const auto past = [&](std::uint32_t moment) {
      return std::ranges::partition_point(
          steps, [&](StepIndex step) { return time(step, Moment::returned) <= moment; });
    };
    return {past(after), past(std::max(after, by))};
  }

  /// The launches that the kernel may need once it has been launched itself.
  [[nodiscard]] std::span<const StepIndex> needed_by(Call kernel, std::span<const StepIndex> launches) const {
    return between(launches, needs_[analysis_.launch(kernel)].must, awaited_by(kernel));
  }

  [[nodiscard]] std::vector<StepIndex> needed_by_any(std::span<const Call> kernels,
                                                     std::span<const StepIndex> launches) const {
    std::vector<int> change(launches.size() + 1);
    for (const Call kernel : kernels) {
      const auto some = needed_by(kernel, launches);
      ++*(change.begin() + (some.begin() - launches.begin()));
      --*(change.begin() + (some.end() - launches.begin()));
    }
    std::vector<StepIndex> needed;
    int open = 0;
    for (std::size_t index = 0; index < launches.size(); ++index) {
      open += change[index];
      if (open > 0) needed.push_back(launches[index]);
    }
    return needed;
  }

  /// The first of the thread's launches that the call may wait for, and has not been made before the call.
  [[nodiscard]] std::optional<Call> launch_needed_by(const HazardCandidate& candidate, Call call) const {
    const auto needed =
        between(candidate.launches, needs_[graph_.entered(call)].must, awaited_by(graph_.returned(call)));
    return needed.empty() ? std::nullopt : std::optional(Call{candidate.rank, needed[0]});
  }

  void examine_capture(const HazardCandidate& candidate, Call captured) {
    if (const auto launch = launch_needed_by(candidate, captured))
      offer(sharing, {*launch, captured, Rule::sharing_capture});
  }

  /// A locker may wait for its own thread's kernels, or for another's, while these need a launch it stalls.
  void examine_lockers(const HazardCandidate& candidate, std::span<const Call> lockers,
                       std::span<const Call> kernels) {
    const Program& program = analysis_.program;
    const std::vector<std::uint32_t> before = deadlines(candidate);
    const std::vector<StepIndex> needed = needed_by_any(kernels, candidate.launches);
    for (const Call locker : lockers) {
      const std::uint32_t entered = needs_[graph_.entered(locker)].must;
      if (const auto launch = launch_needed_by(candidate, locker)) {
        offer(stalling, {*launch, locker, Rule::driver_lock});
        if (stalling) return;
      }
      // These two tests keep a large program from comparing every locker with every kernel.
      const auto stalled = between(needed, entered, before[graph_.returned(locker)]);
      const bool waits_for_others =
          reaches_process(implicit_sync(program, analysis_.step(locker)).value_or(Rule::lazy_load)) ||
          program.threads.size() > 1 || (!sharing && !analysis_.deployment.device_of.empty());
      if (stalled.empty() || !waits_for_others) continue;
      for (const Call kernel : kernels) {
        const auto launches = needed_by(kernel, stalled);
        const auto rule = launches.empty() ? std::nullopt : timing_wait(analysis_, locker, false, kernel);
        if (!rule) continue;
        offer(is_sharing(*rule) ? sharing : stalling,
              {locker, kernel, *rule, Call{candidate.rank, launches[0]}});
        if (stalling) return;
      }
    }
  }

  /// Whether the call makes a communicator without the other rank, which shares its GPU. That rank may leave
  /// a split, and launch, while this one is still initialising.
  [[nodiscard]] bool creates_apart(Call call, int other) const {
    const Step& step = analysis_.step(call);
    return step.op == Op::comm_split && step.object != kNoComm && analysis_.share_gpu(call.rank, other) &&
           analysis_.program.comms[step.object].local_rank(other) < 0;
  }

  std::optional<Hazard> examine(const HazardCandidate& candidate, Call held) {
    const Node launch = analysis_.launch(held);
    const std::uint32_t launched = needs_[launch].must;
    const std::uint32_t ends = awaited_by(held);
    if (ends <= launched) return std::nullopt;
    for (const auto& [kind, calls] : candidate.calls) {
      const Op op = std::get<0>(kind);
      const bool creates = operation(op).subject == Subject::new_comm || op == Op::comm_init ||
                           op == Op::window_register || is_one_sided(op);
      // Whoever has come out of a new communicator's rendezvous is past its synchronising part.
      const auto past = [&](StepIndex step) {
        return creates && !creates_apart({candidate.rank, step}, held.rank) ? Moment::entered
                                                                            : Moment::returned;
      };
      // A call in a group takes effect at the group's end.
      const auto time_of = [&](StepIndex step, Moment moment) {
        const Call grouped{candidate.rank, step};
        return time(analysis_.launch(grouped) == kNoNode ? step : analysis_.launcher(grouped).step, moment);
      };
      const auto first_after = [&, &steps = calls](Node node) {
        const auto found = std::ranges::partition_point(
            steps, [&](StepIndex step) { return time_of(step, past(step)) <= needs_[node].must; });
        return found == steps.end() || time_of(*found, Moment::returned) > ends ? kNoStep : *found;
      };
      Call call{candidate.rank, first_after(launch)};
      auto rule = call.step == kNoStep ? std::nullopt : timing_wait(analysis_, call, std::get<2>(kind), held);
      if (!rule) continue;
      call.step = first_after(holds_from(analysis_, held, *rule));
      if (call.step == kNoStep) continue;
      if (creates && time_of(call.step, Moment::entered) <= launched) rule = Rule::sharing_sync;
      std::optional<Hazard> found;
      offer(is_sharing(*rule) ? sharing : found, {call, held, *rule});
      if (found) return found;
    }
    return std::nullopt;
  }

  struct Need {
    std::uint32_t must = 0;
    std::uint32_t may = 0;
  };
  const Analysis& analysis_;
  const WaitGraph& graph_;
  const DeadlockSearch& search_;
  std::vector<Need> needs_;
  std::size_t traced_ = 0;
};

}  // namespace

std::vector<State> past_of(const Analysis& analysis, const Hazard& hazard) {
  const WaitGraph& graph = analysis.graph;
  std::vector<State> known(graph.size(), State::unknown);
  std::vector<Node> open{is_held_by_lock(hazard) ? graph.entered(hazard.held) : analysis.launch(hazard.held)};
  if (hazard.stalled) open.push_back(graph.entered(hazard.call));
  mark_awaited(graph, std::move(open), true, known);
  return known;
}

Node end_of_stalled(const Analysis& analysis, const Hazard& hazard) {
  return hazard.rule == Rule::pageable_copy ? end_of_connecting(analysis, hazard.call)
                                            : analysis.graph.returned(hazard.call);
}

Node end_of_held(const Analysis& analysis, const Hazard& hazard) {
  const bool on_host = is_held_by_lock(hazard) || is_pageable_copy(analysis.step(hazard.held));
  return on_host ? analysis.graph.returned(hazard.held) : analysis.released(hazard.held);
}

std::optional<Hazard> find_hazard(const Analysis& analysis, const DeadlockSearch& search,
                                  std::span<const HazardCandidate> candidates) {
  const std::size_t cost = analysis.graph.size();
  const bool affords_all = candidates.size() * cost <= kBudgetForEveryRank;
  std::set<std::size_t> kinds;
  Sweep sweep(analysis, search);
  for (const HazardCandidate& candidate : candidates) {
    if (!affords_all && !kinds.insert(kind_of(analysis, candidate)).second) continue;
    if (kinds.size() * cost > kBudget) {
      const auto& calls = candidate.calls.empty() ? candidate.launches : candidate.calls.begin()->second;
      return Hazard{{candidate.rank, calls[0]}, {}, Rule::too_large};
    }
    if (const auto hazard = sweep.run(candidate)) return hazard;
  }
  return sweep.stalling ? sweep.stalling : sweep.sharing;
}

}  // namespace scn
