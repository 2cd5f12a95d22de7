#include "scenarios/model/facts/collect.hpp"

#include <algorithm>

#include "scenarios/model/waits/collective_waits.hpp"

namespace scn {
namespace {

/// The call with everything in which its rule compares it, whatever its line leaves to defaults or to `rank`.
std::string compared_text(const Program& program, Call call, Rule rule) {
  const Step& step = step_at(program, call);
  std::string text = describe(program, step);
  if (rule == Rule::different_type && step.type == DataType::float32) text += " type=float32";
  if (rule == Rule::different_operator && step.reduction == Reduction::sum) text += " op=sum";
  const std::string manner = manner_of(program, call, rule);
  return manner.empty() ? text : strformat("{} ({})", text, manner);
}

/// Sorts the calls into sides that have one key each. The largest side is first.
template <class Key>
std::vector<std::vector<Call>> sides_by(const std::vector<Call>& calls, Key key_of) {
  std::map<decltype(key_of(Call())), std::vector<Call>> by_key;
  for (const Call call : calls) by_key[key_of(call)].push_back(call);
  std::vector<std::vector<Call>> sides;
  sides.reserve(by_key.size());
  for (auto& entry : by_key) sides.push_back(std::move(entry.second));
  std::ranges::sort(sides, {}, [](const auto& side) { return std::pair(-std::ssize(side), side[0]); });
  return sides;
}

std::vector<std::vector<Call>> sides_of(const Program& program, const Finding& finding) {
  if (finding.rule == Rule::different_setting) {
    return sides_by(finding.calls,
                    [&](Call call) { return program.setting(call.rank, std::string(finding.variable)); });
  }
  if (!is_mismatch(finding.rule)) return {};
  return sides_by(finding.calls, [&](Call call) {
    const Step& step = step_at(program, call);
    const GroupPlace place =
        finding.rule == Rule::different_grouping ? group_place(program, call) : GroupPlace();
    return std::tuple(Signature::of(step), bool{step.replayed}, place, is_p2p(step.op) ? call.rank : 0);
  });
}

}  // namespace

std::string manner_of(const Program& program, Call call, Rule rule) {
  const Step& step = step_at(program, call);
  if (rule == Rule::different_capture) return step.replayed ? "from a graph" : "directly";
  if (rule == Rule::facing_connections) return step.launched_by == call.step ? "alone" : "in a group";
  if (rule != Rule::different_grouping) return "";
  const auto [index, size] = group_place(program, call);
  return size == 1 ? "alone" : strformat("as number {} of {} in a group", index + 1, size);
}

Facts facts_of_findings(const Program& program, std::vector<Finding> findings, Facts facts) {
  const Rule rule = findings[0].rule;
  facts.sides = sides_of(program, findings[0]);
  std::set<Call> calls;
  for (const Finding& finding : std::span(findings).first(facts.sides.empty() ? findings.size() : 1))
    calls.insert(finding.calls.begin(), finding.calls.end());
  for (const Call call : calls) {
    Position& position = facts.positions.emplace_back(position_of(program, call, Position::Kind::call));
    if (is_mismatch(rule) && !program.transcript) position.text = compared_text(program, call, rule);
  }
  sort_positions(facts);
  facts.findings = std::move(findings);
  return facts;
}

std::vector<Finding> reached_findings(const Analysis& analysis,
                                      const std::function<bool(const Finding&)>& wanted,
                                      const std::function<bool(Node)>& reached) {
  const auto made = [&](Call call) {
    const bool launched_later = analysis.launch(call) != kNoNode;
    return reached(analysis.graph.entered(launched_later ? analysis.launcher(call) : call));
  };
  const auto happens = [&](const Finding& finding) {
    if (finding.rule == Rule::different_setting) return std::ranges::any_of(finding.calls, made);
    if (!is_mismatch(finding.rule)) return reached(analysis.graph.entered(finding.calls[0]));
    // These lie in how the calls are issued, so any two of the calls show them.
    const bool same_arguments = finding.rule == Rule::different_grouping ||
                                finding.rule == Rule::crossed_peer_queue ||
                                finding.rule == Rule::facing_connections;
    const auto first = std::ranges::find_if(finding.calls, made);
    return first != finding.calls.end() && std::any_of(first + 1, finding.calls.end(), [&](Call call) {
             return made(call) && (same_arguments || difference(analysis.step(call), analysis.step(*first)));
           });
  };
  std::vector<Finding> found;
  for (const Finding& finding : analysis.findings) {
    if (wanted(finding) && happens(finding)) found.push_back(finding);
  }
  std::ranges::stable_sort(found, {}, [](const Finding& finding) { return finding.calls[0].step; });
  if (found.empty()) return found;
  const Rule rule = found[0].rule;
  // Whichever refusal a run meets first is the predicted one.
  std::erase_if(found, [&](const Finding& finding) { return finding.rule != rule && !is_refusal(rule); });
  return found;
}

}  // namespace scn
