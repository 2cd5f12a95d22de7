#include <algorithm>
#include <set>
#include <utility>

#include "scenarios/model/facts/collect.hpp"
#include "scenarios/model/hazards/locks.hpp"
#include "scenarios/model/observed.hpp"
#include "scenarios/model/waits/implicit_sync.hpp"

namespace scn {
namespace {

using State = DeadlockSearch::State;

std::set<int> ranks_at_ends(const Facts& facts) {
  std::set<int> ranks;
  for (const WaitEnd& end : facts.ends) ranks.insert(end.ranks().begin(), end.ranks().end());
  return ranks;
}

class Observer {
 public:
  Observer(const Program& program, const Deployment& deployment, const Observation& observation,
           GroupOrder order)
      : analysis_(program, deployment, order), graph_(analysis_.graph), seen_(analysis_, observation) {
    add_waits_for_holders(analysis_, seen_.known);
  }

  [[nodiscard]] const std::vector<GroupOrder>& other_orders() const { return analysis_.other_orders; }

  /// Without `possible_waits`, only a certain deadlock or a fault in the calls is a cause.
  ObservedFacts observe(bool possible_waits) {
    const DeadlockSearch certain(graph_, DeadlockSearch::Waits::certain, seen_.known);
    const bool doomed = certain.any_stuck();
    const bool stands_for_certain = holds_everyone(certain);
    if (auto found = mismatch_in_flight()) return {*found, idle(), doomed};

    for (int tier = 0; possible_waits && tier <= 2; ++tier) {
      if (tier > 0) add_timing_waits(tier == 2);
      const DeadlockSearch worst(graph_, DeadlockSearch::Waits::all, seen_.known);
      if (!holds_everyone(worst)) continue;
      Facts facts = facts_of_waits(analysis_, worst);
      if (doomed) {
        Facts sure = facts_of_waits(analysis_, certain);
        const bool replaces = is_due_to_sharing(facts)
                                  ? !is_due_to_sharing(sure)
                                  : holds_hosts(certain) && ranks_at_ends(sure) != ranks_at_ends(facts);
        if (replaces) facts = as_observed(std::move(sure));
      }
      return {std::move(facts), true, doomed, stands_for_certain};
    }
    if (doomed) return {as_observed(facts_of_waits(analysis_, certain)), false, true};
    const auto can_hang = [](const Finding& finding) {
      return finding.rule != Rule::stale_read && finding.rule != Rule::beside_capture &&
             finding.rule != Rule::other_payload && !is_refusal(finding.rule);
    };
    if (auto found = from_findings(can_hang)) return {*found, idle(), false};
    return {unexplained(), false, false};
  }

  OpenFacts observe_open(const OpenObservation& observation) {
    // The order of guessed calls is a guess too.
    std::erase_if(analysis_.findings, [&](const Finding& finding) {
      return finding.rule == Rule::crossed_peer_queue && !observation.guessed.empty();
    });
    OpenFacts found;
    if (auto mismatch = mismatch_in_flight()) {
      found = {std::move(*mismatch), true};
    } else {
      found = open_waits(observation);
      found.ended_mismatch = from_findings(has_unlike_calls);
      if (found.facts.unexplained)
        found.unlike_groups =
            from_findings([&](const Finding& one) { return runs_in_unlike_groups(one, observation); });
    }
    found.facts.may_go_on = true;
    return found;
  }

 private:
  /// Whether a stream stands in a call that the ranks were seen to group differently.
  [[nodiscard]] bool runs_in_unlike_groups(const Finding& finding, const OpenObservation& observation) const {
    // All calls of a graph whose launch has not returned show as one group.
    const auto has_known_group = [&](Call call) {
      return !observation.guessed.contains(call) && seen_.done(graph_.returned(analysis_.launcher(call)));
    };
    const auto runs_it = [&](const std::vector<Call>& head) {
      return !observation.unstarted.contains(head[0]) &&
             std::ranges::find_first_of(head, finding.calls) != head.end();
    };
    return finding.rule == Rule::different_grouping && std::ranges::all_of(finding.calls, has_known_group) &&
           std::ranges::any_of(seen_.heads, runs_it);
  }

  /// The program has neither the graphs nor the kernels that would show these waits.
  void add_unlisted_waits(const OpenObservation& observation) {
    for (const Call call : observation.held_by_graphs)
      graph_.may_wait(graph_.returned(call), graph_.absence(call.rank), Rule::graph);
    std::multimap<int, Call> launches;
    for (const Call call : seen_.in_calls) {
      if (analysis_.step(call).op == Op::kernel) launches.emplace(call.rank, call);
    }
    for (const auto& head : seen_.heads) {
      for (auto [launch, end] = launches.equal_range(head[0].rank); launch != end; ++launch)
        graph_.may_wait(graph_.returned(launch->second), graph_.finished(head[0]), Rule::launch_queue);
    }
  }

  OpenFacts open_waits(const OpenObservation& observation) {
    add_unlisted_waits(observation);
    for (int tier = 0; tier <= 2; ++tier) {
      if (tier > 0) add_timing_waits(tier == 2);
      const DeadlockSearch worst(graph_, DeadlockSearch::Waits::all, seen_.known);
      if (holds_everyone(worst)) return {as_observed(facts_of_waits(analysis_, worst)), true};
    }
    // Nothing that was recorded holds these back, so work of the rank's own does.
    const DeadlockSearch recorded(graph_, DeadlockSearch::Waits::all, seen_.known);
    const DeadlockSearch now = frozen();
    for (const Call call : observation.unstarted) {
      if (!recorded.stuck(graph_.started(call)) && !now.stuck(graph_.started(call)))
        graph_.must_wait(graph_.started(call), graph_.absence(call.rank), Rule::own_work);
    }
    const DeadlockSearch worst(graph_, DeadlockSearch::Waits::all, seen_.known);
    const auto stuck = [&](Call call) { return worst.stuck(analysis_.released(call)); };
    bool settled = true;
    for (const auto& head : seen_.heads) {
      if (std::ranges::any_of(head, stuck) || !is_transfer(analysis_.step(head[0]).op)) continue;
      // What the hosts have queued behind it means nothing.
      if (!observation.in_graphs.contains(head[0]) || !worst.any_stuck()) return {unexplained()};
      settled = false;
    }
    return {as_observed(worst.any_stuck() ? facts_of_waits(analysis_, worst) : Facts()), settled};
  }

  /// Guessed or differing groups alone do not outrank a deadlock that the rules can show.
  static bool has_unlike_calls(const Finding& finding) {
    return is_mismatch(finding.rule) && finding.rule != Rule::facing_connections &&
           finding.rule != Rule::different_grouping;
  }

  [[nodiscard]] std::optional<Facts> mismatch_in_flight() const {
    return from_findings([&](const Finding& finding) {
      return has_unlike_calls(finding) && std::ranges::any_of(finding.calls, [&](Call call) {
               return !seen_.done(graph_.finished(call));
             });
    });
  }

  [[nodiscard]] bool holds_hosts(const DeadlockSearch& search) const {
    return std::ranges::all_of(seen_.in_calls, [&](Call call) {
      return analysis_.step(call).op == Op::finish || search.stuck(graph_.returned(call));
    });
  }

  [[nodiscard]] bool holds_everyone(const DeadlockSearch& search) const {
    const auto stuck = [&](Call call) { return search.stuck(analysis_.released(call)); };
    return search.any_stuck() &&
           std::ranges::all_of(seen_.in_calls,
                               [&](Call call) { return search.stuck(graph_.returned(call)); }) &&
           std::ranges::all_of(seen_.heads,
                               [&](const auto& head) { return std::ranges::any_of(head, stuck); });
  }

  /// Nobody is in a step that only takes time.
  [[nodiscard]] bool idle() const {
    return std::ranges::none_of(seen_.in_calls,
                                [&](Call call) { return analysis_.step(call).op == Op::sleep; }) &&
           std::ranges::none_of(seen_.heads,
                                [&](const auto& head) { return analysis_.step(head[0]).op == Op::kernel; });
  }

  /// Whether a thread's start or join puts the one before the other.
  [[nodiscard]] bool launched_first(Call call, Call other) const {
    if (call.rank != other.rank || call.step > other.step) return false;
    const auto& steps = analysis_.program.steps_of(call.rank);
    const ThreadId thread = steps[call.step].thread;
    return thread == kMainThread ||
           std::any_of(steps.begin() + call.step, steps.begin() + other.step,
                       [&](const Step& step) { return step.op == Op::thread_join && step.object == thread; });
  }

  /// For each position that nothing explains yet, the waits for what other threads really have in flight.
  void add_timing_waits(bool sharing) {
    const DeadlockSearch so_far(graph_, DeadlockSearch::Waits::all, seen_.known);
    const std::set<Call> connecting(analysis_.connecting.begin(), analysis_.connecting.end());
    std::map<int, std::vector<Call>> holders;  // by process
    for (const auto& head : seen_.heads) {
      const Step& step = analysis_.step(head[0]);
      if (can_spin(step) || step.stream == kLegacyStream)
        holders[analysis_.process_of(head[0].rank)].push_back(head[0]);
    }
    // A call may have launched its kernel and still not have returned.
    for (const Call call : seen_.in_calls) {
      const auto& steps = analysis_.program.steps_of(call.rank);
      const auto own = std::ranges::find_if(
          steps, [&](const Step& step) { return step.launched_by == call.step && can_spin(step); });
      if (own != steps.end() && !so_far.stuck(graph_.returned(call))) {
        holders[analysis_.process_of(call.rank)].push_back(
            {call.rank, static_cast<StepIndex>(own - steps.begin())});
      }
    }
    const auto add = [&](Call call, Node waiter) {
      if (so_far.stuck(waiter)) return;
      for (const Call held : holders[analysis_.process_of(call.rank)]) {
        if (WaitGraph::moment(waiter) == Moment::started && launched_first(call, held)) continue;
        const auto rule = timing_wait(analysis_, call, connecting.contains(call), held);
        if (rule == Rule::sharing_relaunch && !seen_.done(holds_from(analysis_, held, *rule))) continue;
        if (rule && is_sharing(*rule) == sharing) graph_.may_wait(waiter, analysis_.released(held), *rule);
      }
    };
    for (const Call call : seen_.in_calls) add(acting_step(call), graph_.returned(call));
    for (const auto& head : seen_.heads) {
      if (!so_far.stuck(analysis_.released(head[0])) &&
          !implicit_sync(analysis_.program, analysis_.step(head[0])))
        add(head[0], graph_.started(head[0]));
    }
    add_lock_waits(so_far, sharing);
    if (!sharing) add_background_waits(so_far, connecting);
  }

  /// A pageable copy stalls a connection that a non-blocking communicator makes in the background.
  void add_background_waits(const DeadlockSearch& so_far, const std::set<Call>& connecting) {
    for (const auto& [launcher, launch] : analysis_.background_launches) {
      if (!connecting.contains(launcher) || !seen_.done(graph_.entered(launcher)) || seen_.done(launch) ||
          so_far.stuck(launch))
        continue;
      for (const Call copy : seen_.in_calls) {
        if (timing_wait(analysis_, launcher, true, copy) == Rule::pageable_copy)
          graph_.may_wait(launch, graph_.returned(copy), Rule::pageable_copy);
      }
    }
  }

  /// A destroy or abort in a group does its waiting in the group's end.
  [[nodiscard]] Call acting_step(Call call) const {
    const auto& steps = analysis_.program.steps_of(call.rank);
    const auto found = std::ranges::find_if(
        steps, [&](const Step& step) { return releases_comm(step.op) && step.launched_by == call.step; });
    return found == steps.end() ? call : Call{call.rank, static_cast<StepIndex>(found - steps.begin())};
  }

  /// Whether the call is a pageable copy with unfinished work ahead of it. `now` is frozen().
  [[nodiscard]] bool copy_waits(const DeadlockSearch& now, Call call) const {
    return is_pageable_copy(analysis_.step(call)) && now.stuck(graph_.started(call));
  }

  void add_lock_waits(const DeadlockSearch& so_far, bool sharing) {
    const DeadlockSearch now = frozen();
    const auto locks = [&](Call call) {
      const Step& step = analysis_.step(call);
      return is_pageable_copy(step) || (step.op != Op::device_sync && implicit_sync(analysis_.program, step));
    };
    std::map<int, Call> lockers;  // by process
    // The likeliest holder is known to wait, or else may wait for the whole process, or else for its stream.
    const auto likelihood = [&](Call call) {
      const auto rule = implicit_sync(analysis_.program, analysis_.step(call));
      return std::tuple(so_far.stuck(graph_.returned(call)), rule && reaches_process(*rule),
                        copy_waits(now, call));
    };
    for (const Call call : seen_.in_calls) {
      if (!locks(call)) continue;
      Call& locker = lockers.emplace(analysis_.process_of(call.rank), call).first->second;
      if (likelihood(call) > likelihood(locker)) locker = call;
    }
    for (const Call call : seen_.in_calls) {
      const auto locker = lockers.find(analysis_.process_of(call.rank));
      const Op op = analysis_.step(call).op;
      if (locker == lockers.end() || locker->second == call || so_far.stuck(graph_.returned(call)) ||
          operation(op).family == Family::host || op == Op::stream_sync || op == Op::device_sync ||
          op == Op::finish) {
        continue;
      }
      const auto ahead = std::ranges::find_if(seen_.in_calls, [&](Call held) {
        return timing_wait(analysis_, call, false, held) == Rule::sharing_copy && copy_waits(now, held) &&
               !copy_waits(now, call);
      });
      const bool behind_copy = ahead != seen_.in_calls.end();
      const Call holder = behind_copy ? *ahead : locker->second;
      const bool behind_capture = is_captured_transfer(analysis_.step(holder)) && holder.rank != call.rank &&
                                  analysis_.share_gpu(holder.rank, call.rank);
      const Rule rule = behind_copy      ? Rule::sharing_copy
                        : behind_capture ? Rule::sharing_capture
                                         : Rule::driver_lock;
      if (is_sharing(rule) == sharing) graph_.may_wait(graph_.returned(call), graph_.returned(holder), rule);
    }
  }

  /// Everything stands still where it was seen.
  [[nodiscard]] DeadlockSearch frozen() const {
    std::vector<State> known = seen_.known;
    for (const Call call : seen_.in_calls) known[graph_.returned(call)] = State::never;
    for (const auto& head : seen_.heads) {
      for (const Call call : head) known[graph_.finished(call)] = State::never;
    }
    return {graph_, DeadlockSearch::Waits::certain, known};
  }

  [[nodiscard]] std::optional<Facts> from_findings(const std::function<bool(const Finding&)>& wanted) const {
    const auto findings = reached_findings(analysis_, wanted, [&](Node node) { return seen_.done(node); });
    if (findings.empty()) return std::nullopt;
    return facts_of_findings(analysis_.program, findings, positions_only(frozen()));
  }

  /// The search may look ahead to where a thread will stop; its row must say where it is.
  [[nodiscard]] Facts as_observed(Facts facts) const {
    std::map<std::pair<int, std::string>, Position> observed;
    for (const Call call : seen_.in_calls) {
      Position position = position_of(analysis_.program, call, Position::Kind::host);
      observed.emplace(std::pair(call.rank, position.lane), std::move(position));
    }
    for (Position& position : facts.positions) {
      if (position.kind != Position::Kind::host && position.kind != Position::Kind::finished) continue;
      auto seen = observed.extract({position.rank, position.lane});
      if (seen && seen.mapped().step != position.step) position = std::move(seen.mapped());
    }
    for (auto& entry : observed) {
      if (analysis_.step({entry.second.rank, entry.second.step}).line != 0)
        facts.positions.push_back(std::move(entry.second));
    }
    sort_positions(facts);
    return facts;
  }

  [[nodiscard]] Facts unexplained() const {
    const DeadlockSearch search = frozen();
    Facts facts = positions_only(search);
    UnexplainedWait& wait = facts.unexplained.emplace();
    for (const WaitVertex& vertex : facts.vertices) {
      if (!vertex.arcs.empty() || vertex.call.step == kNoStep || copy_waits(search, vertex.call)) continue;
      if (wait.ranks.empty()) wait.call = vertex.call;
      if (wait.call.step == vertex.call.step ||
          analysis_.step(wait.call).line == analysis_.step(vertex.call).line)
        wait.ranks.push_back(vertex.call.rank);
    }
    const auto shares_with = [&](int other) { return analysis_.share_gpu(wait.call.rank, other); };
    wait.on_shared_gpu = std::ranges::any_of(seen_.in_calls, shares_with, &Call::rank);
    return facts;
  }

  /// No wait among these is a cause.
  [[nodiscard]] Facts positions_only(const DeadlockSearch& search) const {
    Facts facts = facts_of_positions(analysis_, search);
    for (Wait& wait : facts.waits) wait.causal = false;
    return facts;
  }

  Analysis analysis_;
  WaitGraph& graph_;
  const ObservedMoments seen_;
};

ObservedFacts in_any_order(const Program& program, const Deployment& deployment,
                           const Observation& observation) {
  Observer as_written(program, deployment, observation, GroupOrder::as_written);
  ObservedFacts first = as_written.observe(true);
  if (first.settled) return first;
  for (const GroupOrder order : as_written.other_orders()) {
    if (auto other = Observer(program, deployment, observation, order).observe(true); other.settled)
      return other;
  }
  return first;
}

}  // namespace

OpenFacts observe_open(const Program& program, const Deployment& deployment,
                       const OpenObservation& observation) {
  return Observer(program, deployment, observation.threads, GroupOrder::as_written).observe_open(observation);
}

ObservedFacts observe(const Program& program, const Deployment& deployment, const Observation& observation) {
  ObservedFacts found = in_any_order(program, deployment, observation);
  // Waits that are each possible may not be so together. They explain nothing if no legal timing hangs.
  const Facts& facts = found.facts;
  if (!found.doomed && !facts.unexplained && !is_due_to_sharing(facts)) {
    const Forecast forecast = predict(program, deployment);
    const bool is_cycle = !facts.ends.empty() && std::ranges::none_of(facts.ends, &WaitEnd::is_absence);
    if (forecast.verdict == Verdict::ok || (is_cycle && is_due_to_sharing(forecast.facts)))
      return Observer(program, deployment, observation, GroupOrder::as_written).observe(false);
  }
  return found;
}

}  // namespace scn
