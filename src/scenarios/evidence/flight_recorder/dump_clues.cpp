#include <algorithm>

#include "scenarios/evidence/flight_recorder/dump.hpp"

namespace scn::evidence {
namespace {

constexpr ClueKind kUnevenAllToAll{
    Weight::shared_cause, JobVerdict::mismatch, "",
    "Each rank's output splits must equal what the others send to it. Exchange the sizes first.", ""};

/// Its parts may be uneven, but what all ranks send must be what all ranks expect.
void note_uneven_all_to_all(const JobComm& comm, const Members& members, std::int64_t number,
                            CallTable& job) {
  std::uint64_t sent = 0;
  std::uint64_t expected = 0;
  for (const auto& [rank, member] : members) {
    const Dump::Entry* const entry = member.collective_numbered(number);
    if (entry == nullptr || entry->call.op != Op::all_to_all) return;
    sent += entry->call.count;
    expected += entry->received;
  }
  if (sent == expected || members.size() < comm.members.size()) return;
  job.clues.push_back(
      {.kind = &kUnevenAllToAll,
       .text = strformat("In all-to-all {} of {}, the ranks send {} elements in all, but expect {}.\n"
                         "The dumps do not show whose splits are wrong.",
                         number, comm.label, sent, expected)});
}

/// The ranks by the Python frame of their call with that number.
std::map<std::string, std::vector<int>> ranks_by_frame(const Members& members, std::int64_t number) {
  std::map<std::string, std::vector<int>> ranks;
  for (const auto& [rank, member] : members) {
    const Dump::Entry* const entry = member.collective_numbered(number);
    if (entry == nullptr) continue;
    // Under a Trainer, only a library's frame tells two calls apart.
    const CallStack& stack = *member.dump->stacks[entry->call.origin];
    const auto caller = std::ranges::find_if_not(stack, is_plumbing);
    if (caller != stack.end()) ranks[describe_frame(*caller)].push_back(rank);
  }
  return ranks;
}

/// NCCL pairs calls by their order, so a rank that made one call too many goes unnoticed while the arguments
/// agree. The Python frames show it: that rank makes each line's call one turn later than the others.
void note_out_of_step(const JobComm& comm, const Members& members, std::int64_t unfinished,
                      Coverage& coverage) {
  constexpr std::int64_t kMostBack = 32;
  auto later = ranks_by_frame(members, unfinished);
  for (std::int64_t number = unfinished - 1; number >= unfinished - kMostBack; --number) {
    auto now = ranks_by_frame(members, number);
    if (now.size() != 2) return;
    for (const auto& [one, other] :
         {std::pair(&*now.begin(), &*now.rbegin()), {&*now.rbegin(), &*now.begin()}}) {
      if (later[other->first] != one->second) continue;
      coverage.shifted_calls = {comm.label, number, one->second, one->first, other->second, other->first};
    }
    later = std::move(now);
  }
}

}  // namespace

void note_group_clues(const JobComm& comm, const Members& members, CallTable& job) {
  std::int64_t oldest = INT64_MAX;
  for (const auto& [rank, member] : members) {
    const auto first = std::ranges::find_if(member.collectives,
                                            [](const Dump::Entry* entry) { return !entry->call.finished; });
    if (first != member.collectives.end()) oldest = std::min(oldest, (*first)->collective);
  }
  if (oldest == INT64_MAX) return;
  note_uneven_all_to_all(comm, members, oldest, job);
  note_out_of_step(comm, members, oldest, job.coverage);
}

}  // namespace scn::evidence
