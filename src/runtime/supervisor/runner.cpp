#include "runtime/supervisor/runner.hpp"

#include <iomanip>

#include "runtime/supervisor/outcome/attempt.hpp"
#include "runtime/supervisor/outcome/judge.hpp"
#include "runtime/supervisor/placement/placement.hpp"
#include "runtime/supervisor/triage.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kCasesToLookAhead = 64;
constexpr Duration kTimeForTriage = 5min;

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  return (std::ostringstream() << std::put_time(std::gmtime(&now), "%FT%TZ")).str();
}

/// Of several runs, the one to report: the first failure, or else the first fault.
int weight(const Judgement& judgement, const Attempt& attempt) {
  if (judgement.status == Status::fail) return 3;
  if (judgement.status == Status::skip) return 0;
  return attempt.outcome == Outcome::completed ? 1 : 2;
}

}  // namespace

Runner::Runner(RunOptions run_options)
    : options_(std::move(run_options)),
      header_{.tool_version = std::string(tool_version()), .started = utc_now()} {
  const auto& all = pools_.infos();
  const Placement placement = placer_.place(placer_.suite_ranks(), options_.layout, {});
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
  if (const auto [host, gpus] = placer_.fewest_gpus(); gpus < options_.require_gpus) {
    stopped_ = strformat("{} shows {}, and --require-gpus asks for {}", host, counted(gpus, "GPU"),
                         options_.require_gpus);
  }
}

void Runner::note_settings() {
  const Placement placement = placer_.place(header_.ranks, options_.layout, {});
  header_.settings_made = placement.settings;
  header_.settings_made.insert(options_.environment.begin(), options_.environment.end());
  int most = queues_.empty() ? placement.queues : 0;
  for (const auto& [the_case, needed] : queues_) most = std::max(most, needed);
  if (most > kDefaultQueues) header_.settings_made.emplace(kQueuesVariable, strformat("(up to {})", most));
}

int Runner::queues_for(const Case& the_case) const {
  const auto found = queues_.find(&the_case);
  return found == queues_.end() ? kMostQueues : found->second;
}

/// A guess from the directives alone. A wrong one costs only time.
bool Runner::needs_fresh_worker(const Case& before, const Case& next) const {
  return before.expect.on(header_.stack.nccl_version) != Verdict::ok ||
         next.isolation == Isolation::process || next.environment != before.environment ||
         (next.layout == Layout::processes) != (before.layout == Layout::processes);
}

Placement Runner::place(const Case& the_case, std::span<const Case> upcoming) const {
  Placement placement = placer_.place(the_case.clamp_ranks(header_.ranks),
                                      the_case.layout.value_or(options_.layout), the_case.environment);
  int most = queues_for(the_case);
  const Case* before = &the_case;
  for (const Case& next : upcoming.first(std::min(upcoming.size(), kCasesToLookAhead))) {
    if (needs_fresh_worker(*std::exchange(before, &next), next)) break;
    most = std::max(most, queues_for(next));
  }
  placement.choose_queues(queues_for(the_case), most);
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

std::vector<Placement> Runner::standbys(const Case& current, int repeats,
                                        std::span<const Case> upcoming) const {
  if (!options_.own_ranks.empty()) return {};  // they stop at the first fault
  // A certain deadlock takes about a third as long as a worker's start.
  const std::size_t most = options_.layout == Layout::processes ? 1 : 3;
  std::vector<Placement> placements;
  const Case* before = &current;
  const auto consider = [&](const Case& next, std::span<const Case> later) {
    if (needs_fresh_worker(*before, next) && placements.size() < most) {
      Placement placement = place(next, later);
      if (!unmet_requirement(next, placement, options_).empty()) return;
      WorkerSpec& first = placement.workers.front().at(0);
      first.makes_world = placement.deployment.layout == Layout::threads &&
                          first.rank_devices.size() == placement.ranks.size();
      placements.push_back(std::move(placement));
    }
    before = &next;
  };
  for (int left = std::min(repeats, static_cast<int>(most)); left > 0; --left) consider(current, upcoming);
  for (std::size_t i = 0; i < std::min(upcoming.size(), kCasesToLookAhead); ++i)
    consider(upcoming[i], upcoming.subspan(i + 1));
  return placements;
}

Result Runner::run_placed(const Case& the_case, Placement placement, std::span<const Case> upcoming,
                          int repeats, bool rerun) {
  const auto started = Clock::now();
  Result result{.name = the_case.name(),
                .expect = the_case.expect.on(header_.stack.nccl_version),
                .reason = unmet_requirement(the_case, placement, options_),
                .ranks = static_cast<int>(placement.ranks.size()),
                .layout = placement.deployment.layout,
                .devices = placement.deployment.device_of,
                .tags = the_case.tags};
  if (!result.reason.empty()) return result;
  Task task{the_case, program_of(the_case, result.ranks), std::move(placement), result.expect};
  result.reason = unfit_program(the_case, task.program, task.placement, options_, pools_.infos());
  if (!result.reason.empty()) return result;
  task.prediction = check(task.program, task.placement.deployment);
  task.isolation = isolation_of(the_case, task.program);
  header_.shares_gpus |= task.placement.shares_gpus;
  header_.settings_made.insert(task.placement.settings.begin(), task.placement.settings.end());
  repeat(task, upcoming, repeats, rerun, result);
  result.seconds = Seconds(Clock::now() - started).count();
  return result;
}

void Runner::repeat(const Task& task, std::span<const Case> upcoming, int repeats, bool rerun,
                    Result& result) {
  const bool sees_all = options_.own_ranks.empty();
  std::vector<std::vector<TimerSample>> samples;
  int heaviest = -1;
  bool sound_once = false;
  for (int run = 0; stopped_because().empty(); ++run) {
    // An early verdict is a proof, which a rerun cannot add to.
    const bool doubtful = result.status == Status::fail && !(result.hang && result.hang->early_verdict);
    const bool extra = run >= repeats;
    if (extra && !(run == 1 && rerun && doubtful)) break;
    if (extra) executor_.retire();
    Attempt attempt = executor_.attempt(task, standbys(task.the_case, repeats - run - 1, upcoming));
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
      result.faults = faults_of(task.program, attempt);
      result.log = attempt.log;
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

Deployment Runner::deployment(const Case& the_case) const { return place(the_case).deployment; }

void Runner::expect_only(std::span<const Case> cases) {
  for (const Case& the_case : cases) {
    const Program program = program_of(the_case, header_.ranks);
    const Placement placement = place(the_case);
    queues_[&the_case] = placement.queues == 0 ? 0 : queues_needed(program, placement.deployment);
  }
  note_settings();
}

Result Runner::run(const Case& the_case, std::span<const Case> upcoming) {
  return run_placed(the_case, place(the_case, upcoming), upcoming, options_.repeat, options_.rerun_failures);
}

std::optional<Result> Runner::triage(std::span<const Case> upcoming) {
  const Case plain = platform_case();
  if (!queues_.empty()) {
    queues_[&plain] = queues_needed(expand(plain, header_.ranks), place(plain).deployment);
  }
  Placement placement = place(plain, upcoming);
  queues_.erase(&plain);
  const Result first = run_placed(plain, std::move(placement), upcoming, 1, true);
  if (first.status != Status::fail) return {};
  // One that does not repeat is a failure to report, but no reason to leave the rest untried.
  if (first.intermittent) return first;
  const auto deadline = Clock::now() + kTimeForTriage;
  const auto retry = [&](const Environment& variables, const std::vector<int>& devices) {
    if (Clock::now() > deadline) return std::optional<Outcome>();
    const int ranks = devices.empty() ? first.ranks : static_cast<int>(devices.size());
    return run_placed(plain, placer_.place(ranks, first.layout, variables, devices), {}, 1, false).outcome;
  };
  const bool one_pool = header_.other_stacks.empty();
  header_.triage = triage_platform(first, one_pool ? placer_.devices_of(0) : std::vector<int>(), retry);
  stopped_ = "a plain all-reduce fails, so every scenario would";
  return first;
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
