#include "runtime/supervisor/recovery.hpp"
#include "runtime/supervisor/runner.hpp"
#include "scenarios/program/gpu_room.hpp"
#include "scenarios/program/limits.hpp"

// The runner plans for the cases to come: their demands, order, shards and workers.
namespace scn {
namespace {

constexpr std::size_t kCasesToLookAhead = 64;
/// So many cases in a row are worth sorting, and are likely to fill a worker with idle communicators.
constexpr std::size_t kManyCases = 32;

/// Whether its buffers are so large that several such cases at once might exhaust the memory of the host.
bool is_large(const Program& program) {
  constexpr double kLarge = 1U << 30U;
  double bytes = 0;
  for (const auto& steps : program.steps) {
    for (const Step& step : steps) {
      if (is_transfer(step.op) || is_copy(step.op)) bytes += static_cast<double>(step.bytes());
    }
  }
  return bytes * program.ranks() > kLarge;
}

}  // namespace

Runner::Demand Runner::measure(const Case& the_case) const {
  Program program;
  try {
    program = program_of(the_case, header_.ranks);
  } catch (const TooManySteps&) {
    (void)expand(the_case, the_case.min_ranks);  // throws if the file is too large for any number of ranks
    return {.needs_machine = true,
            .too_large = strformat("has over {} steps with this many ranks", limits::kSteps)};
  }
  const int kernels = kernels_per_rank(program);
  Placement placement = placer_.place(request_for(the_case, kernels));
  const Queues busy = placement.queue_limit == 0 ? Queues() : queues_needed(program, placement.deployment);
  placement.choose_queues(busy, busy);
  const Verdict expect = expected_of(the_case);
  const auto ends_worker = [](const Step& step) { return aborts(step) || step.op == Op::lazy_kernel; };
  return {.kernels_per_rank = kernels,
          .queues = placement.queues,
          .cta_limit = placement.settings["NCCL_MAX_CTAS"],
          .busy_queues = busy,
          .needs_machine = is_timed(program) || is_large(program) || the_case.needs.memory != 0,
          .needs_own_worker = isolation_of(the_case, program) == Isolation::process,
          .ends_worker = expect == Verdict::ok ? program.any_step(ends_worker)
                                               : !can_recover(program, expect, placement, options_)};
}

Runner::Demand Runner::demand_of(const Case& the_case) const {
  const auto found = demands_.find(std::tuple<const Scenario*, const std::string&, const Bindings&>(
      the_case.scenario.get(), the_case.variant, the_case.bindings));
  return found == demands_.end() ? measure(the_case) : found->second;
}

/// A guess. A wrong one costs only time.
bool Runner::needs_fresh_worker(const Case& before, const Case& next) const {
  return options_.fresh || demand_of(before).ends_worker || demand_of(next).needs_own_worker ||
         (expected_of(before) != Verdict::ok && expected_of(next) == Verdict::ok) ||
         next.environment != before.environment ||
         (next.layout == Layout::processes) != (before.layout == Layout::processes);
}

Placement Runner::place(const Case& the_case, std::span<const Case> upcoming) const {
  const Demand demand = demand_of(the_case);
  Placement placement = placer_.place(request_for(the_case, demand.kernels_per_rank));
  if (placement.queue_limit == 0) return placement;
  // Cases that were not announced may need any number.
  Queues most = demands_.empty() ? Queues{kMostQueues, kMostQueues} : demand.busy_queues;
  const Case* before = &the_case;
  for (const Case& next : upcoming.first(std::min(upcoming.size(), kCasesToLookAhead))) {
    if (needs_fresh_worker(*std::exchange(before, &next), next)) break;
    most.raise_to(demand_of(next).busy_queues);
  }
  placement.choose_queues(demand.busy_queues, most);
  return placement;
}

std::vector<Placement> Runner::standbys(const Case& current, int fresh_runs,
                                        std::span<const Case> upcoming) const {
  if (!options_.own_ranks.empty()) return {};  // they stop at the first fault

  std::vector<Placement> placements;
  const Case* before = &current;
  const auto add = [&](const Case& next, std::span<const Case> later) {
    Placement placement = place(next, later);
    if (!unmet_requirement(next, placement, options_).empty()) return false;
    WorkerSpec& first = placement.workers.front().begin()->second;
    first.makes_world =
        placement.deployment.layout == Layout::threads && first.rank_devices.size() == placement.ranks.size();
    placements.push_back(std::move(placement));
    return true;
  };
  for (int run = 0; run < fresh_runs && placements.size() < most_standbys_; ++run) add(current, upcoming);
  for (std::size_t i = 0;
       i < std::min(upcoming.size(), kCasesToLookAhead) && placements.size() < most_standbys_; ++i) {
    const bool may_be_full = i == kManyCases && placements.empty();
    if (may_be_full) add(upcoming.front(), upcoming.subspan(1));
    if (!needs_fresh_worker(*before, upcoming[i]) || add(upcoming[i], upcoming.subspan(i + 1)))
      before = &upcoming[i];
  }
  return placements;
}

void Runner::expect_only(std::span<const Case> cases) {
  for (const Case& the_case : cases)
    demands_[{the_case.scenario.get(), the_case.variant, the_case.bindings}] = measure(the_case);
  note_settings();
}

ShardPlan Runner::plan(std::span<const Case> cases) const {
  std::vector<CaseSize> sizes;
  for (const Case& the_case : cases) {
    sizes.push_back({the_case.clamp_ranks(header_.ranks), demand_of(the_case).needs_machine,
                     expected_of(the_case) != Verdict::ok});
  }
  const Placement suite = placer_.place({header_.ranks, options_.layout});
  const bool can_shard = header_.other_stacks.empty() && options_.own_ranks.empty() && !suite.shares_gpus;
  return plan_shards(sizes, can_shard ? suite.deployment.device_of : std::vector<int>());
}

void Runner::order(std::vector<std::size_t>& indexes, std::span<const Case> cases) const {
  // Processes that meet through NCCL_COMM_ID might each choose another order.
  if (indexes.size() <= kManyCases || !options_.own_ranks.empty()) return;
  std::ranges::stable_sort(indexes, {}, [&](std::size_t index) {
    const Case& the_case = cases[index];
    const Demand demand = demand_of(the_case);
    return std::tuple(expected_of(the_case) != Verdict::ok, the_case.environment,
                      the_case.layout == Layout::processes, demand.needs_own_worker, demand.ends_worker,
                      demand.queues.kernels, demand.queues.copies);
  });
}

}  // namespace scn
