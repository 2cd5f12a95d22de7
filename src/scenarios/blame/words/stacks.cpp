// The words for what a rank's stacks show.
#include "scenarios/blame/words/job.hpp"

namespace scn {
namespace {

/// A worker of the data loader that the rank waits for, if one stands in the user's code. Idle ones do not.
const ThreadStack* stuck_worker(const Trace& trace, const RankFacts& rank) {
  const auto found = std::ranges::find_if(rank.stacks, [&](const ThreadStack& thread) {
    return thread.role == ThreadStack::Role::child &&
           std::ranges::any_of(trace.history.sites[thread.site].stack, is_users);
  });
  return rank.host_wait != HostWait::data_loader || found == rank.stacks.end() ? nullptr : &*found;
}

/// Libraries catch exceptions all the time. One counts if it has passed through the user's code.
const Site* where_raised(const Trace& trace, const RankFacts& rank) {
  if (rank.stacks.empty()) return nullptr;
  const Site& site = trace.history.sites[rank.stacks[0].raised_at];
  return std::ranges::any_of(site.stack, is_users) ? &site : nullptr;
}

}  // namespace

std::string describe_hold_up(const Trace& trace, int rank) {
  const RankFacts& facts = trace.ranks[rank];
  if (const Site* const raised = where_raised(trace, facts))
    return strformat("Rank {} {} handling the {} that was raised at {}.", rank, facts.pid == 0 ? "was" : "is",
                     facts.stacks[0].exception, raised->place);
  const ThreadStack* const worker = stuck_worker(trace, facts);
  return worker == nullptr ? ""
                           : strformat("A worker of its data loader, process {}, is in {}.", worker->id,
                                       trace.history.sites[worker->site].name("its own code"));
}

std::string advice_by_stack(const Trace& trace, int rank) {
  const RankFacts& facts = trace.ranks[rank];
  if (facts.out_of_memory)
    return "Give the job more host memory, or use less, as with fewer workers for its data loaders.";
  if (const Site* const raised = where_raised(trace, facts))
    return strformat(
        "Mend the {} at {}. Let a rank that fails exit, with no clean-up that waits for other ranks.",
        facts.stacks[0].exception, raised->place);
  if (const ThreadStack* const worker = stuck_worker(trace, facts))
    return strformat(
        "Find out what holds that worker at {}. With timeout= in DataLoader, such a stall becomes an error.",
        trace.history.sites[worker->site].place);
  const std::string& place = trace.history.sites[facts.site()].place;
  return place.empty() ? "" : strformat("Find out what holds rank {} at {}.", rank, place);
}

}  // namespace scn
