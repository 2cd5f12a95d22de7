#include "runtime/supervisor/runner.hpp"

#include <iomanip>

#include "runtime/supervisor/outcome/attempt.hpp"
#include "runtime/supervisor/outcome/judge.hpp"
#include "runtime/supervisor/placement/placement.hpp"
#include "scenarios/program/gpu_room.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

constexpr std::size_t kCasesToLookAhead = 64;
/// Of the repeats of a correct program, every tenth gets a fresh worker.
constexpr int kRunsPerWorker = 10;

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  return (std::ostringstream() << std::put_time(gmtime_r(&now, &utc), "%FT%TZ")).str();
}

/// Of several runs, the one to report: the first failure, or else the first fault.
int weight(const Judgement& judgement, const Attempt& attempt) {
  if (judgement.status == Status::fail) return 3;
  if (judgement.status == Status::skip) return 0;
  return attempt.outcome == Outcome::completed ? 1 : 2;
}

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

RunOptions on_devices(RunOptions options, const std::vector<int>& devices) {
  options.devices = devices;
  options.ranks = static_cast<int>(devices.size());
  options.require_gpus = 0;
  return options;
}

}  // namespace

Runner::Runner(RunOptions run_options) : options_(std::move(run_options)) { describe_run(); }

// The shards' workers all start in one driver, so each shard keeps a single standby.
Runner::Runner(const Runner& whole, const std::vector<int>& devices)
    : options_(on_devices(whole.options_, devices)),
      pools_(options_, whole.pools_.infos().front()),
      demands_(whole.demands_),
      most_standbys_(1) {
  describe_run();
}

void Runner::describe_run() {
  header_ = {.tool_version = std::string(tool_version()),
             .started = utc_now(),
             .skew_seed = options_.skew_seed,
             .min_bus_bandwidth = options_.min_bus_bandwidth,
             .flags = options_.flags};
  const auto& all = pools_.infos();
  const Placement placement = placer_.place({placer_.suite_ranks(), options_.layout});
  header_.stack = all.front().stack;
  for (auto other = all.begin() + 1; other != all.end(); ++other)
    header_.other_stacks.push_back(other->stack);
  for (const RankPlacement& place : placement.ranks) {
    if (all.size() > 1) header_.rank_process.push_back(place.pool);
  }
  header_.layout = options_.layout;
  header_.ranks = placer_.suite_ranks();
  header_.ranks_given = options_.ranks != 0;
  header_.shares_gpus = placement.shares_gpus;
  header_.environment = all.front().environment;
  note_settings();
  if (const std::string lack = placer_.lack_of_cores(); !lack.empty()) header_.warnings.push_back(lack);
  if (const auto [host, gpus] = placer_.fewest_gpus(); gpus < options_.require_gpus) {
    stopped_ = strformat("{} shows {}, and --require-gpus asks for {}", host, counted(gpus, "GPU"),
                         options_.require_gpus);
  }
}

void Runner::note_settings() {
  const Placement placement = placer_.place({header_.ranks, options_.layout});
  header_.settings_made = placement.settings;
  header_.settings_made.insert(options_.environment.begin(), options_.environment.end());
  Queues most = demands_.empty() ? placement.queues : Queues();
  bool fewer_for_copies = false;
  std::set<std::string> cta_limits;
  for (const auto& [key, demand] : demands_) {
    most.raise_to(demand.queues);
    fewer_for_copies |= demand.queues.copies != demand.queues.kernels;
    cta_limits.insert(demand.cta_limit);
  }
  if (cta_limits.size() > 1) header_.settings_made["NCCL_MAX_CTAS"] = "(by case)";
  if (cta_limits.size() == 1 && !cta_limits.contains(""))
    header_.settings_made["NCCL_MAX_CTAS"] = *cta_limits.begin();
  if (most.kernels > kDefaultQueues)
    header_.settings_made.emplace(kQueuesVariable, strformat("(up to {})", most.kernels));
  if (fewer_for_copies && !header_.environment.contains(kCopyQueuesVariable))
    header_.settings_made.emplace(kCopyQueuesVariable, "(by case)");
}

PlacementRequest Runner::request_for(const Case& the_case, int kernels_per_rank) const {
  return {the_case.clamp_ranks(header_.ranks),
          the_case.layout.value_or(options_.layout),
          the_case.environment,
          kernels_per_rank,
          {},
          rank_environments(the_case, the_case.clamp_ranks(header_.ranks))};
}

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
  return {.kernels_per_rank = kernels,
          .queues = placement.queues,
          .cta_limit = placement.settings["NCCL_MAX_CTAS"],
          .busy_queues = busy,
          .needs_machine = is_timed(program) || is_large(program) || the_case.needs.memory != 0};
}

Runner::Demand Runner::demand_of(const Case& the_case) const {
  const auto found = demands_.find(std::tuple<const Scenario*, const std::string&, const Bindings&>(
      the_case.scenario.get(), the_case.variant, the_case.bindings));
  return found == demands_.end() ? measure(the_case) : found->second;
}

/// A guess from the directives alone. A wrong one costs only time.
bool Runner::needs_fresh_worker(const Case& before, const Case& next) const {
  return options_.fresh || before.expect.on(header_.stack.nccl_version) != Verdict::ok ||
         next.isolation == Isolation::process || next.environment != before.environment ||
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

Program Runner::program_of(const Case& the_case, int ranks) const {
  Program program = expand(the_case, ranks);
  // The rules must see what the worker will, such as the user's CUDA_LAUNCH_BLOCKING.
  program.environment = the_case.environment;
  program.environment.insert(options_.environment.begin(), options_.environment.end());
  program.environment.insert(header_.environment.begin(), header_.environment.end());
  if (!options_.own_ranks.empty()) require_joinable(the_case, program, options_);
  return program;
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
    if (!needs_fresh_worker(*before, upcoming[i]) || add(upcoming[i], upcoming.subspan(i + 1)))
      before = &upcoming[i];
  }
  return placements;
}

Result Runner::run_placed(const Case& the_case, Placement placement, std::span<const Case> upcoming,
                          Runs runs) {
  const auto started = Clock::now();
  Result result{.name = the_case.name(),
                .expect = the_case.expect.on(header_.stack.nccl_version),
                .reason = unmet_requirement(the_case, placement, options_),
                .ranks = static_cast<int>(placement.ranks.size()),
                .layout = placement.deployment.layout,
                .devices = placement.deployment.device_of,
                .tags = the_case.tags,
                .built_in = the_case.built_in};
  if (result.reason.empty() && !demands_.empty()) result.reason = demand_of(the_case).too_large;
  if (!result.reason.empty()) return result;
  Task task{the_case, program_of(the_case, result.ranks), std::move(placement), result.expect};
  result.reason = unfit_program(the_case, task.program, task.placement, options_, pools_.infos());
  if (!result.reason.empty()) return result;
  task.prediction = check(task.program, task.placement.deployment);
  result.expect = task.expect = expectation_on(traits_of(options_.backend), task.expect, task.prediction);
  const bool unsafe =
      task.prediction.verdict != Verdict::ok && task.prediction.diagnosis.cause != Cause::sharing;
  result.predicted_faulty = unsafe && result.expect == Verdict::ok;
  task.isolation = isolation_of(the_case, task.program);
  header_.shares_gpus |= task.placement.shares_gpus;
  header_.settings_made.insert(task.placement.settings.begin(), task.placement.settings.end());
  repeat(task, upcoming, runs, result);
  result.seconds = Seconds(Clock::now() - started).count();
  return result;
}

/// First use loads kernels, creates streams and connects peers, and many hangs need one of these.
bool Runner::starts_afresh(const Task& task, int run) const {
  if (options_.fresh) return true;
  if (run == 0 || !options_.own_ranks.empty() || is_timed(task.program)) return false;
  return task.expect != Verdict::ok || task.prediction.verdict != Verdict::ok || run % kRunsPerWorker == 0;
}

void Runner::repeat(Task& task, std::span<const Case> upcoming, Runs runs, Result& result) {
  const int end = runs.first + runs.count;
  const bool sees_all = options_.own_ranks.empty();
  const bool skews = options_.skew_seed && !is_timed(task.program) && result.layout != Layout::single_thread;
  std::vector<std::vector<TimerSample>> samples;
  int heaviest = -1;
  bool sound_once = false;
  for (int run = runs.first; stopped_because().empty(); ++run) {
    // An early verdict is a proof, which a rerun cannot add to.
    const bool doubtful = result.status == Status::fail && !(result.hang && result.hang->early_verdict);
    const bool extra = run >= end;
    if (extra && !(run == 1 && runs.rerun_failure && doubtful)) break;
    if (extra || starts_afresh(task, run)) executor_.retire();
    if (skews && !extra) task.skew_seed = *options_.skew_seed + run;
    int fresh_runs = 0;
    for (int later = run + 1; later < std::min(end, run + 1 + kRunsPerWorker); ++later)
      fresh_runs += starts_afresh(task, later) || task.isolation == Isolation::process ? 1 : 0;
    Attempt attempt = executor_.attempt(task, standbys(task.the_case, fresh_runs, upcoming));
    if (!attempt.outcome) break;
    const Judgement judgement = judge(task.program, task.expect, task.prediction, attempt, sees_all);
    sound_once |= judgement.status == Status::pass || judgement.status == Status::observed;
    if (extra) break;
    if (judgement.status != Status::skip) ++result.runs[*attempt.outcome];
    if (weight(judgement, attempt) > heaviest) {
      heaviest = weight(judgement, attempt);
      result.status = judgement.status;
      result.reason = judgement.reason;
      result.outcome = judgement.status == Status::skip ? std::nullopt : attempt.outcome;
      result.hang = attempt.stall ? std::optional(attempt.stall->hang) : std::nullopt;
      const bool as_predicted =
          result.hang && result.hang->diagnosis.cause == task.prediction.diagnosis.cause;
      if (as_predicted && task.the_case.has_own_fix) result.hang->diagnosis.fix = task.the_case.fix;
      result.faults = faults_of(task.program, attempt);
      result.log = attempt.log;
      result.skew_seed = task.skew_seed;
    }
    const bool ran_to_end = attempt.outcome == Outcome::completed || attempt.outcome == Outcome::wrong_data;
    if (ran_to_end) samples.push_back(std::move(attempt.samples));
    if (!sees_all && attempt.outcome != Outcome::completed)
      stopped_ = "after a fault the processes cannot agree on how to go on";
    if (judgement.status == Status::skip) break;
  }
  if (heaviest < 0) result.reason = stopped_because();
  result.intermittent = result.status == Status::fail && sound_once;
  result.timings = timings_of(task.program, samples);
}

Deployment Runner::deployment(const Case& the_case) const {
  return placer_.place(request_for(the_case, 1)).deployment;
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
                     the_case.expect.on(header_.stack.nccl_version) != Verdict::ok});
  }
  const Placement suite = placer_.place({header_.ranks, options_.layout});
  const bool can_shard = header_.other_stacks.empty() && options_.own_ranks.empty() && !suite.shares_gpus;
  return plan_shards(sizes, can_shard ? suite.deployment.device_of : std::vector<int>());
}

Result Runner::run(const Case& the_case, std::span<const Case> upcoming) {
  return run_placed(the_case, place(the_case, upcoming), upcoming,
                    {.count = options_.repeat, .rerun_failure = options_.rerun_failures});
}

Result Runner::run_again(const Case& the_case, int run) {
  return run_placed(the_case, place(the_case), {}, {.first = run});
}

void Runner::finish() {
  executor_.retire();
  while (pools_.command({{.kind = PoolRequest::Kind::finish}}).dying) {
  }
}

std::string Runner::stopped_because() const {
  return executor_.stopped_because().empty() ? stopped_ : executor_.stopped_because();
}

}  // namespace scn
