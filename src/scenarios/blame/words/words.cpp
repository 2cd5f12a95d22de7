#include "scenarios/blame/words/words.hpp"

#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
namespace {

Words words_for_unexplained(const Program& program, const UnexplainedWait& wait) {
  Words words{
      {"The program does not explain this hang. Suspect the platform: a GPU, a link, the driver or NCCL.",
       "The calls issued so far match, and the rules see no cause in them."},
      advice_on_platform()};
  if (wait.on_shared_gpu) {
    words.lines = {
        "The rules see no cause for this hang, and the calls issued so far match.",
        "The ranks share a GPU, so the evidence does not decide between a fault of the platform and an "
        "effect of sharing."};
  }
  if (!wait.ranks.empty()) {
    words.lines.push_back(strformat("On {}, {} has all that it needs and has not ended.",
                                    name_ranks(wait.ranks), cite(program, wait.call)));
  }
  return words;
}

}  // namespace

Words words_for_calls(const Scene& scene) {
  if (scene.facts.unexplained) return words_for_unexplained(scene.program, *scene.facts.unexplained);
  if (scene.situation.kind == Situation::Kind::no_wait) return {};
  const std::optional<Departure>& departure = scene.situation.departure;
  // A mismatch has the best words for a wrong argument.
  const bool is_out_of_step =
      scene.situation.kind == Situation::Kind::departure && departure &&
      (scene.facts.findings.empty() || departure->slips != std::set{Slip::changed_call});
  Words words = is_out_of_step                 ? words_for_departure(scene)
                : scene.facts.findings.empty() ? words_for_waits(scene)
                                               : words_for_findings(scene);
  if (scene.mismatch_has_ended)
    words.lines.emplace_back("NCCL let those calls end, and the ranks now wait at a later call.");
  words.lines.push_back(describe_doubt(scene));
  return words;
}

std::string cite(const Program& program, Call call) {
  const Step& step = step_at(program, call);
  if (step.op == Op::finish) return "final wait";
  const std::string_view name = name_of(is_read_by_kernel(step) ? Op::kernel : step.op);
  if (program.transcript && step.line < program.transcript->sites.size()) {
    std::string_view site = program.transcript->sites[step.line];
    if (site.starts_with(strformat("{} at ", name))) site.remove_prefix(name.size() + 4);
    if (!site.empty()) return strformat("{} ({})", name, site);
  }
  return program.line_of(step) == 0 ? std::string(name) : strformat("{} (line {})", name, step.line);
}

std::string ranks_and_verb(const std::vector<int>& ranks, std::string_view verb) {
  const std::string_view ending = ranks.size() != 1 ? "" : verb.ends_with('s') ? "es" : "s";
  return strformat("{} {}{}", name_ranks(ranks), verb, ending);
}

Diagnosis compose(Cause cause, const Blame& blame, const Facts& facts, const Words& words) {
  std::vector<std::string> lines = words.lines;
  std::erase(lines, "");
  const auto waits = [&](const Position& position) {
    return position.is_in_call() || (position.kind == Position::Kind::call && cause == Cause::mismatch);
  };
  // Beside a mere suspect, no rank is known to be only a victim.
  const bool has_victims = !blame.culprits.empty() || (blame.suspects.empty() && cause != Cause::none);
  return {.cause = cause,
          .culprits = blame.culprits,
          .suspects = blame.suspects,
          .victims = has_victims
                         ? without(ranks_at(facts.positions, waits), united(blame.culprits, blame.suspects))
                         : std::vector<int>(),
          .positions = facts.positions,
          .waits = facts.waits,
          .explanation = join(lines, "\n"),
          .fix = words.advice.fix,
          .see = std::string(words.advice.see),
          .basis = std::string(words.advice.basis)};
}

}  // namespace scn
