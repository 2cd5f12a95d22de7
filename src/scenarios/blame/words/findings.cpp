// The words for calls that are wrong, whether or not anything waits.
#include "scenarios/blame/situation/rank_sets.hpp"
#include "scenarios/blame/words/words.hpp"

namespace scn {
namespace {

/// What one side of a mismatch does: "rank 3 passes count=1024 to all_reduce (line 7)".
std::string describe_side(const Program& program, const std::vector<Call>& side, Rule rule) {
  const Step& step = step_at(program, side[0]);
  const auto passes = [&](const std::string& argument) {
    return strformat("{} {} to {}", ranks_and_verb(ranks_of(side), "pass"), argument, cite(program, side[0]));
  };
  if (rule == Rule::different_count) return passes(strformat("count={}", step.count));
  if (rule == Rule::different_type) return passes(strformat("type={}", name_of(step.type)));
  if (rule == Rule::different_operator) return passes(strformat("op={}", name_of(step.reduction)));
  if (rule == Rule::different_root) return passes(strformat("root={}", step.peer));
  if (rule == Rule::different_message)
    return passes(strformat("count={} type={}", step.count, name_of(step.type)));
  return std::string(trim(strformat("{} {} {}", ranks_and_verb(ranks_of(side), "call"),
                                    cite(program, side[0]), manner_of(program, side[0], rule))));
}

Words words_for_mismatch(const Scene& scene) {
  const Situation& situation = scene.situation;
  const RuleInfo& rule = info_of(situation.rule);
  const std::vector<Finding>& findings = scene.facts.findings;
  const Comm& comm = scene.program.comms[step_at(scene.program, findings[0].calls[0]).comm];
  const bool names_both = situation.ranks == ranks_of(findings[0].calls);
  std::vector<Call> all;
  for (const Finding& finding : findings) all.insert(all.end(), finding.calls.begin(), finding.calls.end());
  const bool by_other_pairs =
      findings[0].calls.size() == 2 && situation.ends.size() == 1 && ranks_of(all).size() > 2;
  return {{describe_sides(scene),
           strformat("These calls meet in communicator '{}', and differ in the {}.{}", printable(comm.name),
                     rule.name, names_both ? " Neither side is a majority, so both are named." : ""),
           by_other_pairs ? strformat("The calls of {} differ from those of {}.", name_ranks(situation.ends),
                                      name_ranks(without(ranks_of(all), situation.ends)))
                          : "",
           describe_like_steps(scene), describe_other_slips(scene), std::string(rule.why)},
          situation.departure ? advice_on_slips(scene) : advice_of(situation.rule)};
}

std::string describe_settings(const Scene& scene) {
  const std::string variable(scene.facts.findings[0].variable);
  std::vector<std::string> values;
  for (const std::vector<Call>& side : scene.facts.sides) {
    const std::string value = scene.program.setting(side[0].rank, variable);
    values.push_back(strformat("{} on {}", value.empty() ? "unset" : value, name_ranks(ranks_of(side))));
  }
  return strformat("{} is {}.", variable, join(values, "; "));
}

std::string_view consequence_of(const Situation& misuse) {
  if (misuse.cause == Cause::refused) return "NCCL or CUDA must refuse the call.";
  if (misuse.cause == Cause::platform) return "That is a known defect of NCCL.";
  if (misuse.cause == Cause::sharing) return "That can happen only because the ranks share a GPU.";
  if (misuse.rule == Rule::other_payload) return "Sends and receives pair up in order, so the data is wrong.";
  return misuse.rule == Rule::crossed_sharing ? "The result is wrong data or a hang."
                                              : "The outcome depends on timing.";
}

std::string describe_misuse(const Program& program, Call call, Rule rule) {
  if (rule != Rule::lone_self_send)
    return strformat("Rank {}'s {} {}.", call.rank, cite(program, call), info_of(rule).why);
  const bool sends = step_at(program, call).op == Op::send;
  return strformat("Rank {}'s {} names the rank itself, but its group has no matching {}.", call.rank,
                   cite(program, call), sends ? "receive from itself" : "send to itself");
}

}  // namespace

std::string describe_sides(const Scene& scene) {
  const std::vector<std::vector<Call>>& sides = scene.facts.sides;
  // Of two sides that are equally large, the named one comes first.
  const bool swapped = has_rank(scene.situation.ranks, sides[0][0].rank) &&
                       !has_rank(scene.situation.ranks, sides.back()[0].rank);
  const Rule rule = scene.situation.rule;
  return strformat("{}; {}.",
                   capitalised(describe_side(scene.program, swapped ? sides[0] : sides.back(), rule)),
                   describe_side(scene.program, swapped ? sides.back() : sides[0], rule));
}

Words words_for_findings(const Scene& scene) {
  const Finding& first = scene.facts.findings[0];
  if (is_mismatch(first.rule)) return words_for_mismatch(scene);
  if (first.rule == Rule::different_setting) {
    return {
        {describe_misuse(scene.program, scene.facts.sides.back()[0], first.rule), describe_settings(scene)},
        advice_of(first.rule)};
  }
  const bool has_other = first.calls.size() > 1 && scene.situation.cause != Cause::refused;
  return {{describe_misuse(scene.program, first.calls[0], first.rule),
           has_other ? strformat("The other call is rank {}'s {}.", first.calls[1].rank,
                                 cite(scene.program, first.calls[1]))
                     : "",
           std::string(consequence_of(scene.situation))},
          advice_of(first.rule)};
}

}  // namespace scn
