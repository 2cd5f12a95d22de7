// The situation of a job whose ranks meet outside NCCL: in a barrier of Gloo or MPI, or to make a process
// group.
#include <map>

#include "scenarios/blame/situation/job.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {

std::vector<int> waiting_on_host(const Trace& trace) {
  return trace.ranks_where([](const RankFacts& rank) { return is_for_other_ranks(rank.host_wait); });
}

std::optional<Situation> situation_on_host(const Trace& trace) {
  const LiveState& live = trace.live.value();
  if (!live.has_timed_out_on_host()) return std::nullopt;
  const auto meets = [](const RankFacts& rank) { return is_meeting(rank.host_wait); };
  std::vector<int> waiting = trace.ranks_where(meets);
  std::vector<int> elsewhere = trace.ranks_where(std::not_fn(meets));
  if (waiting.empty()) return std::nullopt;
  // Ranks that were not seen may be at work, unless the job has yet to make its first process group.
  const bool is_starting =
      !trace.coverage.has_work && trace.ranks[waiting[0]].host_wait == HostWait::new_group;
  if (!trace.missing_ranks().empty() && !is_starting) return std::nullopt;
  if (elsewhere.empty()) {
    // They are in different meetings. A meeting whose last member has only just come may be about to end.
    std::map<SiteId, std::vector<int>> by_site;
    for (const int rank : waiting) {
      if (2 * trace.ranks[rank].waited_on_host < live.timeout) return std::nullopt;
      by_site[trace.ranks[rank].host_wait_site].push_back(rank);
    }
    if (by_site.size() == 1) return std::nullopt;
    const auto most =
        std::ranges::max_element(by_site, {}, [](const auto& site) { return site.second.size(); });
    elsewhere = without(waiting, most->second);
    waiting = most->second;
  }
  Situation situation{Situation::Kind::host_meeting, Cause::absent_rank, elsewhere, waiting, elsewhere};
  const std::vector<int> stopped = without(elsewhere, waiting_on_host(trace));
  const bool is_alone = trace.missing_ranks().empty() && waiting.size() < elsewhere.size() && !is_starting;
  if (!stopped.empty() && stopped != elsewhere) {
    situation.ranks = stopped;
  } else if (is_alone) {
    situation.ranks = waiting;
  }
  return situation;
}

}  // namespace scn
