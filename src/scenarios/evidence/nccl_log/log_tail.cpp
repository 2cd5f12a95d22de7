// People paste the end of a log, which has no INIT line. Its largest communicator can still be compared.
#include <algorithm>
#include <numeric>

#include "scenarios/evidence/nccl_log/log_reader.hpp"

namespace scn::evidence {
namespace {

struct TailRank {
  const LoggedProcess* process;
  const UnplacedCalls* comm;
};

/// In the order of host, device and pid. The result is empty unless there is one for each rank.
std::vector<TailRank> ranks_of_largest(const Logs& logs) {
  std::vector<TailRank> ranks;
  for (const LoggedProcess& process : logs.processes) {
    for (const auto& [pointer, comm] : process.unplaced) {
      if (!ranks.empty() && comm.size > ranks[0].comm->size) ranks.clear();
      if (ranks.empty() || comm.size == ranks[0].comm->size) ranks.push_back({&process, &comm});
    }
  }
  std::ranges::sort(ranks, [](const TailRank& a, const TailRank& b) {
    if (a.process->host != b.process->host) return naturally_before(a.process->host, b.process->host);
    return std::pair(a.comm->device, a.process->pid) < std::pair(b.comm->device, b.process->pid);
  });
  const bool twice = std::ranges::adjacent_find(ranks, {}, [](const TailRank& rank) {
                       return std::pair(rank.process, rank.comm->device);
                     }) != ranks.end();
  if (twice || ranks.size() < 2 || ranks.size() > limits::kRanks || std::ssize(ranks) != ranks[0].comm->size)
    ranks.clear();
  return ranks;
}

Clue compare_last_calls(const std::vector<TailRank>& ranks) {
  static constexpr ClueKind kLastCalls{Weight::hint, JobVerdict::insufficient_evidence, "",
                                       "Give the whole logs, with their INIT lines.", ""};
  std::map<std::string, std::vector<int>> by_call;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const JobCall& last = ranks[rank].comm->calls.back().second;
    by_call[strformat("{} count={}", name_of(last.op), std::uint64_t{last.count})].push_back(rank);
  }
  const auto& [call, most] =
      *std::ranges::max_element(by_call, {}, [](const auto& entry) { return entry.second.size(); });
  Clue clue{.kind = &kLastCalls};
  for (int rank = 0; rank < std::ssize(ranks) && 2 * most.size() > ranks.size(); ++rank) {
    if (!std::ranges::binary_search(most, rank)) clue.ranks.push_back(rank);
  }
  clue.text = clue.ranks.empty()
                  ? ""
                  : strformat("The log of {} ends at another call than most do.\n", name_ranks(clue.ranks));
  clue.text +=
      strformat("The last call of {} is {}.\nWith no INIT lines, the ranks are numbered by host and device.",
                name_ranks(most), call);
  return clue;
}

}  // namespace

CallTable job_without_inits(const Logs& logs) {
  CallTable job{.nccl_version = logs.nccl_version, .coverage = logs.coverage};
  const std::vector<TailRank> ranks = ranks_of_largest(logs);
  if (ranks.empty()) return job;
  std::vector<int> everyone(ranks.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  job.comms.push_back({"comm0", "the largest communicator", everyone});
  job.coverage.calls = logs.unplaced_calls;
  job.coverage.has_work = job.coverage.left_out = true;
  job.coverage.doubt_of_absence = job.coverage.doubt_of_mismatch = {Doubt::Kind::numbered_by_guess};
  job.lacks_some_calls = true;
  // On one node opCount may stay 0. Nothing then tells which calls meet.
  const bool counted =
      std::ranges::any_of(ranks, [](const TailRank& rank) { return rank.comm->calls.back().first > 0; });
  std::uint64_t first = 0;
  for (const TailRank& rank : ranks) first = std::max(first, rank.comm->calls.front().first);
  for (const auto& [process, comm] : ranks) {
    JobRank& rank = job.ranks.emplace_back();
    rank.label = strformat("{} [{}]", process->label(), comm->device);
    for (const auto& [op_count, call] : comm->calls) {
      if (counted && op_count >= first && call.peer < ranks.size()) rank.calls.push_back(call);
    }
  }
  if (!counted) job.clues.push_back(compare_last_calls(ranks));
  return job;
}

}  // namespace scn::evidence
