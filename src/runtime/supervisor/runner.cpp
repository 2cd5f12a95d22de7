#include "runtime/supervisor/runner.hpp"

#include "runtime/supervisor/outcome/attempt.hpp"
#include "runtime/supervisor/outcome/judge.hpp"
#include "runtime/supervisor/outcome/obstacles.hpp"
#include "runtime/supervisor/placement/placement.hpp"
#include "runtime/supervisor/recovery.hpp"
#include "scenarios/program/gpu_room.hpp"

namespace scn {
namespace {

/// Of the repeats of a correct program, every tenth gets a fresh worker.
constexpr int kRunsPerWorker = 10;

/// Of several runs, the one to report: the first failure, or else the first fault.
int weight(const Judgement& judgement, const Attempt& attempt) {
  if (judgement.status == Status::fail) return 3;
  if (judgement.status == Status::skip) return 0;
  return attempt.outcome == Outcome::completed ? 1 : 2;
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
  header_.skew_seed = options_.skew_seed;
  header_.min_bus_bandwidth = options_.min_bus_bandwidth;
  header_.flags = options_.flags;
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
  Environment environment = the_case.environment;
  // A plugin that refuses one of these variables says so only in NCCL's log.
  if (!environment.empty() && traits_of(options_.backend).writes_nccl_log &&
      !header_.environment.contains("NCCL_DEBUG"))
    environment.emplace("NCCL_DEBUG", "WARN");
  return {the_case.clamp_ranks(header_.ranks),
          the_case.layout.value_or(options_.layout),
          environment,
          kernels_per_rank,
          {},
          rank_environments(the_case, the_case.clamp_ranks(header_.ranks))};
}

Verdict Runner::expected_of(const Case& the_case) const {
  return the_case.expect.on(header_.stack.nccl_version);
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

Result Runner::run_placed(const Case& the_case, Placement placement, std::span<const Case> upcoming,
                          Runs runs) {
  const auto started = Clock::now();
  Result result{.name = the_case.name(),
                .expect = expected_of(the_case),
                .ranks = static_cast<int>(placement.ranks.size()),
                .layout = placement.deployment.layout,
                .devices = placement.deployment.device_of,
                .tags = the_case.tags,
                .built_in = the_case.built_in};
  const auto skips = [&](const Skip& skip) {
    result.reason = skip.reason;
    result.obstacle = skip.reason.empty() ? Obstacle::none : skip.obstacle;
    return !skip.reason.empty();
  };
  if (skips({Obstacle::unsupported, unmet_requirement(the_case, placement, options_)})) return result;
  if (!demands_.empty() && skips({Obstacle::limit, demand_of(the_case).too_large})) return result;
  Task task{the_case, program_of(the_case, result.ranks), std::move(placement), result.expect};
  if (skips(unfit_program(the_case, task.program, task.placement, options_, pools_.infos()))) return result;
  task.prediction = check(task.program, task.placement.deployment);
  result.expect = task.expect = expectation_on(traits_of(options_.backend), task.expect, task.prediction);
  const bool unsafe =
      task.prediction.verdict != Verdict::ok && task.prediction.diagnosis.cause != Cause::sharing;
  result.predicted_faulty = unsafe && result.expect == Verdict::ok;
  task.isolation = isolation_of(the_case, task.program);
  task.recoverable = can_recover(task.program, task.expect, task.placement, options_);
  header_.shares_gpus |= task.placement.shares_gpus;
  header_.settings_made.insert(task.placement.settings.begin(), task.placement.settings.end());
  repeat(task, upcoming, runs, result);
  excuse_environment(result, header_.stack, has_peer_processes());
  excuse_graphs(task, result);
  result.seconds = Seconds(Clock::now() - started).count();
  return result;
}

/// NCCL's guide warns that graphs may deadlock if one process launches them on several GPUs.
void Runner::excuse_graphs(const Task& task, Result& result) {
  const bool may_be_that =
      result.status == Status::fail && result.hang && result.hang->phase >= Phase::steps &&
      result.expect == Verdict::ok && result.layout != Layout::processes &&
      task.program.any_step([](const Step& step) { return step.op == Op::graph_launch; });
  if (!may_be_that || !result.built_in || task.the_case.layout || !options_.own_ranks.empty()) return;
  PlacementRequest request = request_for(task.the_case, kernels_per_rank(task.program));
  request.layout = Layout::processes;
  if (run_placed(task.the_case, placer_.place(request), {}, {}).status != Status::pass) return;
  result.obstacle = Obstacle::graphs_in_one_process;
  result.reason =
      "its graphs hung with all ranks in one process, which NCCL warns of; it passed with --layout processes";
  // A hang that comes and goes may have passed by chance, so it stays a failure and leaves the verdict open.
  if (!result.intermittent) turn_into_skip(result);
}

/// First use loads kernels, creates streams and connects peers, and many hangs need one of these.
bool Runner::starts_afresh(const Task& task, int run) const {
  if (options_.fresh) return true;
  if (run == 0 || !options_.own_ranks.empty() || is_timed(task.program)) return false;
  return task.expect != Verdict::ok || task.prediction.verdict != Verdict::ok || run % kRunsPerWorker == 0;
}

/// An earlier case may have spoilt a recovered worker. So a fresh worker repeats any unexpected outcome.
Attempt Runner::attempt_unspoilt(const Task& task, const std::vector<Placement>& standbys) {
  Attempt attempt = executor_.attempt(task, standbys);
  if (!attempt.outcome || !attempt.in_recovered_worker) return attempt;
  const Status status = judge(task.program, task.expect, task.prediction, attempt).status;
  if (leaves_worker_sound(attempt) && (status == Status::pass || status == Status::observed)) return attempt;
  executor_.retire();
  return executor_.attempt(task, standbys);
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
    Attempt attempt = attempt_unspoilt(task, standbys(task.the_case, fresh_runs, upcoming));
    if (!attempt.outcome) break;
    const Judgement judgement = judge(task.program, task.expect, task.prediction, attempt, sees_all);
    sound_once |= judgement.status == Status::pass || judgement.status == Status::observed;
    if (extra) break;
    if (judgement.status != Status::skip) ++result.runs[*attempt.outcome];
    if (weight(judgement, attempt) > heaviest) {
      heaviest = weight(judgement, attempt);
      result.status = judgement.status;
      result.reason = judgement.reason;
      result.obstacle = judgement.obstacle;
      result.outcome = judgement.status == Status::skip ? std::nullopt : attempt.outcome;
      result.hang = attempt.stall ? std::optional(attempt.stall->hang) : std::nullopt;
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
  header_.unkillable_worker = pools_.has_unkillable_worker();
}

std::string Runner::stopped_because() const {
  return executor_.stopped_because().empty() ? stopped_ : executor_.stopped_because();
}

}  // namespace scn
