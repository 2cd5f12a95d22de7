#include <algorithm>
#include <map>

#include "scenarios/model/explain/explain.hpp"
#include "scenarios/model/waits/collective_waits.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {
namespace {

/// How the call is issued, where its rule compares that.
std::string manner_of(const Program& program, Call call, Rule rule) {
  const Step& step = step_at(program, call);
  if (rule == Rule::different_capture) return step.replayed ? " from a graph" : " directly";
  if (rule == Rule::facing_connections) return step.launched_by == call.step ? " alone" : " in a group";
  if (rule != Rule::different_grouping) return "";
  const auto [index, size] = group_place(program, call);
  return size == 1 ? " alone" : strformat(" as number {} of {} in a group", index + 1, size);
}

/// The call with everything in which its rule compares it, whatever its line leaves to defaults or to `rank`.
std::string compared_text(const Program& program, Call call, Rule rule) {
  const Step& step = step_at(program, call);
  std::string text = describe(program, step);
  if (rule == Rule::different_type && step.type == DataType::float32) text += " type=float32";
  if (rule == Rule::different_operator && step.reduction == Reduction::sum) text += " op=sum";
  const std::string manner = manner_of(program, call, rule);
  return manner.empty() ? text : strformat("{} ({})", text, trim(manner));
}

/// The ranks of each set of calls that agree, largest first.
std::vector<std::vector<Call>> sides_of(const Program& program, const Finding& finding) {
  std::map<std::tuple<Signature, bool, GroupPlace, int>, std::vector<Call>> sides;
  for (const Call call : finding.calls) {
    const Step& step = step_at(program, call);
    const GroupPlace place =
        finding.rule == Rule::different_grouping ? group_place(program, call) : GroupPlace();
    sides[{Signature::of(step), step.replayed, place, is_p2p(step.op) ? call.rank : 0}].push_back(call);
  }
  std::vector<std::vector<Call>> sorted;
  sorted.reserve(sides.size());
  for (auto& entry : sides) sorted.push_back(std::move(entry.second));
  std::ranges::sort(sorted, {}, [](const auto& side) {
    return std::pair(-static_cast<std::ptrdiff_t>(side.size()), side[0]);
  });
  return sorted;
}

std::vector<int> ranks_of(const std::vector<Call>& calls) {
  std::vector<int> ranks(calls.size());
  std::ranges::transform(calls, ranks.begin(), &Call::rank);
  return ranks;
}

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
  return strformat("{} {}{}", ranks_and_verb(ranks_of(side), "call"), cite(program, side[0]),
                   manner_of(program, side[0], rule));
}

void explain_mismatch(const Program& program, const Finding& finding, Diagnosis& diagnosis) {
  for (const Call call : finding.calls) {
    diagnosis.positions.push_back(position_of(program, call, Position::Kind::call));
    if (!program.transcript) diagnosis.positions.back().text = compared_text(program, call, finding.rule);
  }
  const auto sides = sides_of(program, finding);
  const bool majority = sides.size() > 1 && sides[0].size() > sides[1].size();
  std::vector<int> culprits;
  for (std::size_t side = majority ? 1 : 0; side < sides.size(); ++side) {
    for (const Call call : sides[side]) culprits.push_back(call.rank);
  }
  conclude(diagnosis, Cause::mismatch, finding.rule, culprits);
  const RuleInfo& rule = info_of(finding.rule);
  diagnosis.explanation =
      strformat("{}; {}.\nThese calls meet in communicator '{}', and differ in the {}.{}\n{}",
                capitalised(describe_side(program, sides.back(), finding.rule)),
                describe_side(program, sides[0], finding.rule),
                printable(program.comms[step_at(program, finding.calls[0]).comm].name), rule.name,
                majority ? "" : " Neither side is a majority, so both are named.", rule.why);
}

/// The cause of a finding that is no mismatch, and a sentence that says what follows from it.
std::pair<Cause, std::string_view> cause_of(const Finding& finding) {
  if (is_refusal(finding.rule)) return {Cause::refused, "NCCL or CUDA must refuse the call."};
  if (finding.rule == Rule::other_payload)
    return {Cause::mismatch, "Sends and receives pair up in order, so the data is wrong."};
  if (finding.rule == Rule::crossed_sharing) return {Cause::mismatch, "The result is wrong data or a hang."};
  if (finding.rule == Rule::different_setting) return {Cause::mismatch, finding.detail};
  if (finding.rule == Rule::mixed_group || finding.rule == Rule::lone_average)
    return {Cause::platform, "That is a known defect of NCCL."};
  if (finding.calls.front().rank != finding.calls.back().rank)
    return {Cause::sharing, "That can happen only because the ranks share a GPU."};
  return {Cause::race, "The outcome depends on timing."};
}

std::string describe_finding(const Program& program, const Finding& finding) {
  const Call call = finding.calls[0];
  if (finding.rule != Rule::lone_self_send)
    return strformat("Rank {}'s {} {}.", call.rank, cite(program, call), info_of(finding.rule).why);
  const bool sends = step_at(program, call).op == Op::send;
  return strformat("Rank {}'s {} names the rank itself, but its group has no matching {}.", call.rank,
                   cite(program, call), sends ? "receive from itself" : "send to itself");
}

}  // namespace

Diagnosis explain_findings(const Analysis& analysis, std::span<const Finding> findings, Diagnosis diagnosis) {
  const Program& program = analysis.program;
  const Finding& first = findings[0];
  if (is_mismatch(first.rule)) {
    explain_mismatch(program, first, diagnosis);
  } else {
    std::vector<int> culprits;
    std::set<Call> calls;
    for (const Finding& finding : findings) {
      culprits.push_back(finding.calls[0].rank);
      calls.insert(finding.calls.begin(), finding.calls.end());
    }
    for (const Call call : calls)
      diagnosis.positions.push_back(position_of(program, call, Position::Kind::call));
    const auto [cause, consequence] = cause_of(first);
    if (cause == Cause::sharing || cause == Cause::platform || first.rule == Rule::too_large)
      culprits.clear();
    conclude(diagnosis, cause, first.rule, culprits);
    diagnosis.explanation = describe_finding(program, first);
    if (first.calls.size() > 1 && cause != Cause::refused) {
      diagnosis.explanation +=
          strformat("\nThe other call is rank {}'s {}.", first.calls[1].rank, cite(program, first.calls[1]));
    }
    diagnosis.explanation += strformat("\n{}", consequence);
  }
  sort_positions(diagnosis);
  return diagnosis;
}

}  // namespace scn
