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

}  // namespace

Job job_without_inits(const Logs& logs) {
  Job job{.nccl_version = logs.nccl_version, .coverage = logs.coverage};
  const std::vector<TailRank> ranks = ranks_of_largest(logs);
  if (ranks.empty()) return job;
  std::vector<int> everyone(ranks.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  job.comms.push_back({"comm0", "the largest communicator", everyone});
  job.coverage.calls = logs.unplaced_calls;
  job.coverage.has_work = job.coverage.left_out = true;
  job.coverage.doubt_of_absence = job.coverage.doubt_of_mismatch =
      "With no INIT lines, the ranks are numbered by host and device, and which calls meet is a guess.";
  // On one node opCount may stay 0. Only the last calls are then compared.
  const bool counted =
      std::ranges::any_of(ranks, [](const TailRank& rank) { return rank.comm->calls.back().first > 0; });
  std::uint64_t first = 0;
  for (const TailRank& rank : ranks) first = std::max(first, rank.comm->calls.front().first);
  for (const auto& [process, comm] : ranks) {
    JobRank& rank = job.ranks.emplace_back();
    rank.label = strformat("{} [{}]", process->label(), comm->device);
    for (const auto& [op_count, call] : std::span(comm->calls).last(counted ? comm->calls.size() : 1)) {
      if (op_count >= first && call.peer < ranks.size()) rank.calls.push_back(call);
    }
  }
  return job;
}

}  // namespace scn::evidence
