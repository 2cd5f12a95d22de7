#include "scenarios/blame/situation.hpp"

#include <map>

#include "scenarios/blame/situation/calls.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
Situation situation_of_calls(const Program& program, const Facts& facts, const History& history) {
  if (facts.unexplained) return {Situation::Kind::unexplained, Cause::platform};
  if (!facts.findings.empty()) return situation_of_findings(program, facts, history);
  return facts.ends.empty() ? Situation() : situation_of_waits(program, facts, history);
}

Situation with_departure(Situation situation, Departure departure, const Dispute& dispute) {
  situation.kind = Situation::Kind::departure;
  situation.is_even_split = !departure.sure;
  situation.ranks = departure.ranks;
  if (!departure.sure) {
    std::vector<int> peers = departure.peers;
    std::erase_if(peers, [&](int rank) { return !dispute.ranks.contains(rank); });
    situation.ranks = united(situation.ranks, peers);
  }
  situation.departure = std::move(departure);
  return situation;
}

Blame assign_blame(const Situation& situation, Doubts doubts) {
  if (situation.is_even_split) doubts.push_back({kEveryRank, {Doubt::Kind::even_split}});
  if (situation.has_unclear_history) doubts.push_back({kEveryRank, {Doubt::Kind::unclear_history}});
  if (situation.kind == Situation::Kind::own_work)
    doubts.push_back({kEveryRank, {Doubt::Kind::own_kernels_wait}});
  std::map<int, std::size_t> first_doubt;  // by rank
  for (std::size_t index = 0; index < doubts.size(); ++index)
    first_doubt.try_emplace(doubts[index].first, index);
  Blame blame;
  std::size_t first = doubts.size();
  for (const int rank : situation.ranks) {
    std::size_t own = doubts.size();
    for (const int about : {rank, kEveryRank}) {
      if (const auto found = first_doubt.find(about); found != first_doubt.end())
        own = std::min(own, found->second);
    }
    (own == doubts.size() ? blame.culprits : blame.suspects).push_back(rank);
    first = std::min(first, own);
  }
  if (first < doubts.size()) blame.doubt = doubts[first].second;
  return blame;
}

}  // namespace scn
