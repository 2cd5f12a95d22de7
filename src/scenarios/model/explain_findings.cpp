#include <algorithm>
#include <map>

#include "scenarios/model/explain.hpp"
#include "scenarios/model/meetings.hpp"

namespace scn {
namespace {

/// The call with everything in which its rule compares it, whatever its line leaves to defaults or to `rank`.
std::string compared_text(const Program& program, Call call, Rule rule) {
  const Step& step = step_at(program, call);
  std::string text = describe(program, step);
  if (rule == Rule::different_type && step.type == DataType::float32) text += " type=float32";
  if (rule == Rule::different_operator && step.reduction == Reduction::sum) text += " op=sum";
  if (step.replayed) text += " (from a graph)";
  if (rule == Rule::different_grouping) {
    const GroupPlace place = group_place(program, call);
    text +=
        place.second == 1 ? " (alone)" : strformat(" ({} of {} in a group)", place.first + 1, place.second);
  }
  if (rule == Rule::facing_connections && step.launched_by != call.step) text += " (in a group)";
  return text;
}

/// The ranks of each set of calls that agree, largest first.
std::vector<std::vector<Call>> sides_of(const Program& program, const Finding& finding) {
  std::map<std::tuple<Op, std::uint64_t, DataType, int, int, bool, GroupPlace, int>, std::vector<Call>> sides;
  for (const Call call : finding.calls) {
    const Step& step = step_at(program, call);
    const GroupPlace place =
        finding.rule == Rule::different_grouping ? group_place(program, call) : GroupPlace();
    sides[{step.op, step.count, step.type, reduces(step.op) ? static_cast<int>(step.reduction) : 0,
           has_root(step.op) ? step.peer : 0, step.replayed, place, is_p2p(step.op) ? call.rank : 0}]
        .push_back(call);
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

void explain_mismatch(const Program& program, const Finding& finding, Diagnosis& diagnosis) {
  for (const Call call : finding.calls) {
    diagnosis.positions.push_back(position_of(program, call, Position::Kind::call));
    diagnosis.positions.back().text = compared_text(program, call, finding.rule);
  }
  const auto sides = sides_of(program, finding);
  const bool majority = sides.size() > 1 && sides[0].size() > sides[1].size();
  std::vector<int> culprits;
  for (std::size_t side = majority ? 1 : 0; side < sides.size(); ++side) {
    for (const Call call : sides[side]) culprits.push_back(call.rank);
  }
  conclude(diagnosis, Cause::mismatch, finding.rule, culprits);
  const auto side = [&](const std::vector<Call>& calls) {
    return strformat("{} on {}", cite(program, calls[0]), name_ranks(ranks_of(calls)));
  };
  const RuleText& text = text_of(finding.rule);
  diagnosis.explanation = strformat(
      "Mismatch: {} meets {} in communicator '{}', and they differ in the {}{}. {}", side(sides.back()),
      side(sides[0]), printable(program.comms[step_at(program, finding.calls[0]).comm].name), text.name,
      majority ? "" : "; neither side is a majority", text.why);
}

std::pair<Cause, std::string_view> cause_of(const Finding& finding) {
  if (is_refusal(finding.rule)) return {Cause::refused, "Refused"};
  if (finding.rule == Rule::mixed_group) return {Cause::platform, "Known defect"};
  if (finding.calls.front().rank != finding.calls.back().rank)
    return {Cause::sharing, "Only because ranks share a GPU"};
  return {Cause::race, "Race"};
}

}  // namespace

Diagnosis explain_findings(const Analysis& analysis, std::span<const Finding> findings, Diagnosis diagnosis) {
  const Program& program = analysis.program;
  const Finding& first = findings[0];
  if (is_mismatch(first.rule)) {
    explain_mismatch(program, first, diagnosis);
  } else {
    std::vector<int> culprits;
    for (const Finding& finding : findings) {
      culprits.push_back(finding.calls[0].rank);
      for (const Call call : finding.calls)
        diagnosis.positions.push_back(position_of(program, call, Position::Kind::call));
    }
    const auto [cause, heading] = cause_of(first);
    if (cause == Cause::sharing || cause == Cause::platform || first.rule == Rule::too_large)
      culprits.clear();
    conclude(diagnosis, cause, first.rule, culprits);
    diagnosis.explanation = strformat("{}: rank {}'s {} {}.", heading, first.calls[0].rank,
                                      cite(program, first.calls[0]), text_of(first.rule).why);
    if (first.calls.size() > 1 && cause != Cause::refused) {
      diagnosis.explanation +=
          strformat(" The other call is rank {}'s {}.", first.calls[1].rank, cite(program, first.calls[1]));
    }
  }
  sort_positions(diagnosis);
  return diagnosis;
}

}  // namespace scn
