// The situations in which calls are wrong, whether or not anything waits.
#include <map>

#include "scenarios/blame/situation/calls.hpp"
#include "scenarios/blame/situation/rank_path.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
namespace {

/// The ranks outside the largest side. If no side is the largest, those of all sides.
std::vector<int> minority_of(const std::vector<std::vector<Call>>& sides) {
  const bool has_majority = sides.size() > 1 && sides[0].size() > sides[1].size();
  std::vector<Call> calls;
  for (const std::vector<Call>& side : std::span(sides).subspan(has_majority ? 1 : 0))
    calls.insert(calls.end(), side.begin(), side.end());
  return ranks_of(calls);
}

/// Of mismatches between pairs, the rank that is in all of them and differs from several peers.
std::optional<int> rank_at_odds_with_several(const std::vector<Finding>& findings) {
  for (const Call candidate : findings[0].calls) {
    std::set<int> peers;
    const bool is_in_all = std::ranges::all_of(findings, [&](const Finding& finding) {
      for (const Call call : finding.calls) peers.insert(call.rank);
      return finding.calls.size() == 2 && std::ranges::count(finding.calls, candidate.rank, &Call::rank) > 0;
    });
    if (is_in_all && peers.size() > 2) return candidate.rank;
    if (findings[0].calls.size() != 2) break;
  }
  return std::nullopt;
}

/// Only these rules compare what a call is. The others compare how it is issued.
bool compares_arguments(Rule rule) {
  return rule == Rule::different_collective || rule == Rule::different_count ||
         rule == Rule::different_type || rule == Rule::different_operator || rule == Rule::different_root ||
         rule == Rule::different_message;
}

/// A call from another line of the job's than the one that was due is no wrong argument. A peer's line may be
/// that of another role, so there the user must also have called something else.
void rule_out_wrong_argument(Departure& departure, const History& history) {
  const Site& made = history.sites[departure.made.line];
  const Site& expected = history.sites[departure.expected.line];
  if (made.stack.empty() || expected.stack.empty() || departure.slips.size() == 1) return;
  const bool is_other_action =
      made.action != expected.action && !made.action.empty() && !expected.action.empty();
  if (is_other_action || (departure.like_steps > 0 && made.place != expected.place))
    departure.slips.erase(Slip::changed_call);
}

Situation situation_of_mismatch(const Program& program, const Facts& facts, const History& history) {
  const Finding& first = facts.findings[0];
  Situation situation{Situation::Kind::mismatch, Cause::mismatch, minority_of(facts.sides)};
  situation.rule = first.rule;
  if (const auto rank = rank_at_odds_with_several(facts.findings)) situation.ranks = {*rank};
  situation.ends = situation.ranks;
  situation.others = without(ranks_of(first.calls), situation.ranks);
  if (!compares_arguments(first.rule)) return situation;

  const bool is_tie = situation.others.empty();
  Dispute dispute{{situation.ranks.begin(), situation.ranks.end()}};
  std::map<int, Sequence> sequences;  // by rank
  for (const Call call : first.calls) {
    if (const auto sequence = sequence_of(program, step_at(program, call))) sequences[call.rank] = *sequence;
  }
  dispute.calls = {sequences.begin(), sequences.end()};
  const int rank = is_tie ? facts.sides.back()[0].rank : situation.ranks[0];
  const int peer = is_tie ? facts.sides[0][0].rank : situation.others[0];
  if (!is_tie) situation.departure = compare_sites_with_peer(program, history, rank, sequences[rank], peer);
  if (!situation.departure) {
    std::optional<Departure> departure = find_departure(program, history, dispute);
    if (departure && !is_tie) departure->sure = true;
    if (departure) rule_out_wrong_argument(*departure, history);
    if (departure && (is_tie || departure->ranks == situation.ranks))
      return with_departure(std::move(situation), std::move(*departure), dispute);
    situation.departure = compare_with_peer(program, history, rank, sequences[rank], peer);
  }
  situation.has_unclear_history =
      is_tie && !history.ranks.empty() && RankPath(program, history.ranks[rank], false).has_made_like_steps();
  if (!situation.departure) return situation;
  if (!is_tie) rule_out_wrong_argument(*situation.departure, history);
  std::set<Slip>& slips = situation.departure->slips;
  // Another kind of call is no wrong argument.
  if (!is_tie && slips.size() > 1 && first.rule == Rule::different_collective)
    slips.erase(Slip::changed_call);
  // Of two equal sides, either may have the wrong argument or the wrong order.
  const bool is_shift = !slips.contains(Slip::changed_call) &&
                        (!is_tie || (slips.size() == 1 && !slips.contains(Slip::swapped_calls)));
  if (!is_shift) return situation;
  const auto side = std::ranges::find_if(facts.sides, [&](const std::vector<Call>& calls) {
    return std::ranges::count(calls, rank, &Call::rank) > 0;
  });
  situation.kind = Situation::Kind::departure;
  situation.departure->ranks = ranks_of(*side);
  situation.departure->peers = is_tie ? ranks_of(facts.sides[0]) : situation.others;
  // One side's extra call is the other side's skipped one.
  situation.is_even_split = is_tie;
  return situation;
}

Cause cause_of_misuse(const Facts& facts) {
  const Rule rule = facts.findings[0].rule;
  if (is_refusal(rule)) return Cause::refused;
  if (rule == Rule::other_payload || rule == Rule::crossed_sharing || rule == Rule::different_setting)
    return Cause::mismatch;
  if (rule == Rule::mixed_group || rule == Rule::lone_average) return Cause::platform;
  return is_due_to_sharing(facts) ? Cause::sharing : Cause::race;
}

}  // namespace

Situation situation_of_findings(const Program& program, const Facts& facts, const History& history) {
  const Rule rule = facts.findings[0].rule;
  if (is_mismatch(rule)) return situation_of_mismatch(program, facts, history);
  Situation situation{Situation::Kind::misuse, cause_of_misuse(facts)};
  situation.rule = rule;
  if (situation.cause == Cause::sharing || situation.cause == Cause::platform || rule == Rule::too_large)
    return situation;
  std::set<int> ranks;
  for (const Finding& finding : facts.findings) ranks.insert(finding.calls[0].rank);
  situation.ranks = situation.ends = facts.sides.empty() ? listed(ranks) : minority_of(facts.sides);
  return situation;
}

}  // namespace scn
