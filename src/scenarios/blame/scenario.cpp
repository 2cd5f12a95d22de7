#include "scenarios/blame/scenario.hpp"

#include "scenarios/blame/words/words.hpp"

namespace scn {
namespace {

/// An `own_fix` takes the place of the situation's, if it `cures` that cause or any.
Diagnosis diagnose_calls(const Program& program, const Facts& facts, std::string_view own_fix,
                         std::optional<Cause> cures = {}) {
  const bool needs_history = !facts.ends.empty() || !facts.sides.empty();
  const History history = needs_history ? history_of(program, facts) : History();
  const Situation situation = situation_of_calls(program, facts, history);
  const Blame blame = assign_blame(situation);
  const auto [lines, advice] = words_for_calls({program, facts, history, situation, blame});
  const bool applies = !own_fix.empty() && cures.value_or(situation.cause) == situation.cause;
  return compose(situation.cause, blame, facts,
                 {lines, {applies ? std::string(own_fix) : advice.fix, advice.see, advice.basis}});
}

std::optional<Diagnosis> diagnose_sharing(const ScenarioRun& run, const Facts& facts) {
  const std::optional<SharingObstacle> obstacle = find_sharing_obstacle(run, facts);
  if (!obstacle) return std::nullopt;
  return compose(Cause::sharing, {}, facts, words_for_obstacle(run, *obstacle));
}

}  // namespace

Prediction check(const Program& program, const Deployment& deployment, const AuthorsFix& fix) {
  const auto [verdict, facts] = predict(program, deployment);
  if (verdict == Verdict::ok) return {};
  return {verdict, diagnose_calls(program, facts, verdict == fix.verdict ? fix.text : "")};
}

Diagnosis diagnose(const ScenarioRun& run, const Facts& facts) {
  std::optional<Diagnosis> sharing = facts.unexplained ? diagnose_sharing(run, facts) : std::nullopt;
  return sharing ? std::move(*sharing) : diagnose_calls(run.program, facts, run.own_fix, run.own_fix_cures);
}

Diagnosis diagnose_phase(const ScenarioRun& run, std::vector<Position> positions, Phase phase,
                         const std::vector<int>& late) {
  const Facts facts{std::move(positions)};
  if (auto sharing = phase == Phase::set_up ? std::nullopt : diagnose_sharing(run, facts)) return *sharing;
  return compose(Cause::platform, {}, facts, words_for_phase(phase, late));
}

Diagnosis diagnose_frozen(std::vector<Position> positions, const std::vector<int>& frozen) {
  return compose(Cause::platform, {}, {std::move(positions)}, words_for_frozen_worker(frozen));
}

Diagnosis diagnose_own_ranks(const ScenarioRun& run, std::vector<Position> positions) {
  return compose(Cause::none, {}, {std::move(positions)},
                 words_for_own_ranks(check(run.program, run.deployment)));
}

}  // namespace scn
