#include <algorithm>
#include <optional>
#include <utility>

#include "scenarios/model/facts/collect.hpp"
#include "scenarios/model/hazards/hazards.hpp"
#include "scenarios/model/hazards/locks.hpp"

namespace scn {
namespace {

using State = DeadlockSearch::State;

template <class Wanted>
std::optional<Forecast> from_findings(const Analysis& analysis, const DeadlockSearch& search, Verdict verdict,
                                      Wanted wanted) {
  const auto findings = reached_findings(
      analysis, [&](const Finding& finding) { return wanted(finding.rule); },
      [&](Node node) { return !search.stuck(node); });
  if (findings.empty()) return std::nullopt;
  return Forecast{verdict, facts_of_findings(analysis.program, findings)};
}

/// Plays the hazard out: the held step is launched, and the call then waits for it.
Facts facts_of_hazard(Analysis& analysis, const Hazard& hazard) {
  if (hazard.rule == Rule::too_large)
    return facts_of_findings(analysis.program, {{hazard.rule, {hazard.call}}});
  WaitGraph& graph = analysis.graph;
  const std::vector<State> known = past_of(analysis, hazard);
  if (hazard.stalled)
    graph.may_wait(graph.returned(*hazard.stalled), graph.returned(hazard.call), Rule::driver_lock);
  const Step& step = analysis.step(hazard.call);
  const bool on_stream =
      runs_on_stream(step) && (hazard.rule == Rule::shared_stream || hazard.rule == Rule::sharing_legacy);
  for (const Node waiter : {graph.started(hazard.call), graph.returned(hazard.call)}) {
    graph.may_wait(on_stream ? waiter : end_of_stalled(analysis, hazard), end_of_held(analysis, hazard),
                   hazard.rule);
    const DeadlockSearch search(graph, DeadlockSearch::Waits::all, known);
    if (!search.any_stuck()) continue;
    return facts_of_waits(analysis, search);
  }
  return {};
}

Facts facts_of_lock_deadlock(Analysis& analysis, const LockDeadlock& deadlock) {
  if (deadlock.past.empty()) return facts_of_findings(analysis.program, {{Rule::too_large, {deadlock.lock}}});
  add_waits_for_holders(analysis, deadlock.past);
  using Waits = DeadlockSearch::Waits;
  return facts_of_waits(analysis,
                        {analysis.graph, deadlock.certain ? Waits::certain : Waits::all, deadlock.past});
}

/// The worst case, in which mismatched calls hang too.
DeadlockSearch with_mismatches_stuck(const Analysis& analysis) {
  std::vector<State> known(analysis.graph.size(), State::unknown);
  for (const Finding& finding : analysis.findings) {
    if (!is_mismatch(finding.rule)) continue;
    for (const Call call : finding.calls) {
      known[analysis.graph.finished(call)] = known[analysis.launch(call)] = State::never;
    }
  }
  return {analysis.graph, DeadlockSearch::Waits::all, known};
}

Forecast predict_in_order(Analysis& analysis) {
  const std::vector<HazardCandidate> candidates = hazard_candidates(analysis);
  const DeadlockSearch worst(analysis.graph, DeadlockSearch::Waits::all, {}, !candidates.empty());
  std::optional<DeadlockSearch> certain;
  if (worst.any_stuck()) certain.emplace(analysis.graph, DeadlockSearch::Waits::certain, worst.what_comes());
  const DeadlockSearch& best = certain ? *certain : worst;

  const auto refusal = [](const Finding& finding) { return is_refusal(finding.rule); };
  if (std::ranges::any_of(analysis.findings, refusal) && !find_hazard(analysis, worst, candidates)) {
    if (auto found = from_findings(analysis, with_mismatches_stuck(analysis), Verdict::error, is_refusal))
      return *found;
  }
  // Past these, what the graph calls certain no longer is.
  const auto unpredictable = [](Rule rule) {
    return is_mismatch(rule) || is_refusal(rule) || rule == Rule::unpolled || rule == Rule::shared_comm ||
           rule == Rule::lock_order || rule == Rule::mixed_graphs || rule == Rule::shared_event ||
           rule == Rule::different_setting || rule == Rule::crossed_sharing;
  };
  if (auto found = from_findings(analysis, best, Verdict::undefined, unpredictable)) return *found;
  if (best.any_stuck()) return {Verdict::hang, facts_of_waits(analysis, best)};
  const std::optional<LockDeadlock> locked = find_lock_deadlock(analysis, best, worst);
  if (locked && locked->certain) return {Verdict::hang, facts_of_lock_deadlock(analysis, *locked)};
  if (auto found =
          from_findings(analysis, best, Verdict::undefined, [](Rule rule) { return !is_timing_risk(rule); }))
    return *found;
  if (auto found = from_findings(analysis, best, Verdict::may_hang, is_timing_risk)) return *found;
  if (worst.any_stuck()) return {Verdict::may_hang, facts_of_waits(analysis, worst)};
  if (locked) return {Verdict::may_hang, facts_of_lock_deadlock(analysis, *locked)};
  const auto hazard = find_hazard(analysis, worst, candidates);
  return hazard ? Forecast{Verdict::may_hang, facts_of_hazard(analysis, *hazard)} : Forecast{};
}

}  // namespace

Forecast predict(const Program& program, const Deployment& deployment) {
  std::vector<GroupOrder> orders{GroupOrder::as_written};
  Forecast mildest;
  std::optional<Forecast> refusal;
  for (std::size_t index = 0; index < orders.size(); ++index) {
    Analysis analysis(program, deployment, orders[index]);
    if (index == 0) orders.insert(orders.end(), analysis.other_orders.begin(), analysis.other_orders.end());
    Forecast forecast = predict_in_order(analysis);
    if (forecast.verdict == Verdict::ok) continue;
    // In another order, a rank may hang before it gets to the call that is refused.
    if (forecast.verdict == Verdict::error) {
      if (!refusal) refusal = std::move(forecast);
    } else if (!is_due_to_sharing(forecast.facts)) {
      return forecast;
    } else {
      mildest = std::move(forecast);
    }
  }
  return refusal ? *refusal : mildest;
}

Facts worst_case(const Program& program, const Deployment& deployment) {
  const Analysis analysis(program, deployment);
  const DeadlockSearch worst(analysis.graph, DeadlockSearch::Waits::all);
  return worst.any_stuck() ? facts_of_waits(analysis, worst) : Facts{};
}

}  // namespace scn
