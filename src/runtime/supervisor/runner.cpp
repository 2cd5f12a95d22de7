#include "runtime/supervisor/runner.hpp"

#include <ctime>

#include "runtime/supervisor/executor.hpp"
#include "runtime/supervisor/judge.hpp"
#include "runtime/supervisor/queues.hpp"
#include "runtime/supervisor/signals.hpp"
#include "runtime/supervisor/skips.hpp"
#include "runtime/supervisor/timings.hpp"
#include "runtime/supervisor/triage.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kCasesToLookAhead = 64;
constexpr Duration kTimeForTriage = 5min;

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  (void)std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

/// Of several runs, the one to report: the first failure, or else the first fault.
int weight(const Judgement& judgement, const Attempt& attempt) {
  if (judgement.status == Status::fail) return 3;
  if (judgement.status == Status::skip) return 0;
  return attempt.outcome == Outcome::completed ? 1 : 2;
}

}  // namespace

struct Runner::State {
  explicit State(RunOptions run_options) : options(std::move(run_options)) { describe(); }

  void describe();
  void note_settings();
  [[nodiscard]] Placement place(const Case& the_case, std::span<const Case> upcoming = {}) const;
  [[nodiscard]] bool needs_fresh_worker(const Case& before, const Case& next) const;
  [[nodiscard]] int queues_for(const Case& the_case) const;
  [[nodiscard]] Program program_of(const Case& the_case, int ranks) const;
  [[nodiscard]] std::vector<Placement> standbys(const Case& current, int repeats,
                                                std::span<const Case> upcoming) const;
  Result run(const Case& the_case, Placement placement, std::span<const Case> upcoming, int repeats,
             bool rerun);
  void repeat(const Task& task, std::span<const Case> upcoming, int repeats, bool rerun, Result& result);
  [[nodiscard]] std::string stopped_because() const {
    return executor.stopped_because().empty() ? stopped : executor.stopped_because();
  }

  RunOptions options;
  SignalCatcher signals;
  Sites sites{options};
  Placer placer{options, sites.introductions()};
  Executor executor{options, sites};
  Report header{.tool_version = std::string(tool_version()), .started = utc_now()};
  std::string stopped;
  std::map<const Case*, int> queues;  ///< what each announced case needs
};

void Runner::State::describe() {
  const auto& all = sites.introductions();
  const Placement placement = placer.place(placer.suite_ranks(), options.layout, {});
  header.stack = all.front().stack;
  for (auto other = all.begin() + 1; other != all.end(); ++other) header.other_stacks.push_back(other->stack);
  for (const Post& post : placement.posts) {
    if (all.size() > 1) header.rank_process.push_back(post.site);
  }
  header.layout = options.layout;
  header.ranks = placer.suite_ranks();
  header.ranks_given = options.ranks != 0;
  header.shares_gpus = placement.shares_gpus;
  header.environment = all.front().environment;
  note_settings();
  if (const auto [host, gpus] = placer.fewest_gpus(); gpus < options.require_gpus) {
    stopped = strformat("{} shows {}, and --require-gpus asks for {}", host, counted(gpus, "GPU"),
                        options.require_gpus);
  }
}

void Runner::State::note_settings() {
  const Placement placement = placer.place(header.ranks, options.layout, {});
  header.settings_made = placement.settings;
  header.settings_made.insert(options.environment.begin(), options.environment.end());
  int most = queues.empty() ? placement.queues : 0;
  for (const auto& [the_case, needed] : queues) most = std::max(most, needed);
  if (most > kDefaultQueues) header.settings_made.emplace(kQueuesVariable, strformat("(up to {})", most));
}

int Runner::State::queues_for(const Case& the_case) const {
  const auto found = queues.find(&the_case);
  return found == queues.end() ? kMostQueues : found->second;
}

/// A guess from the directives alone. A wrong one costs only time.
bool Runner::State::needs_fresh_worker(const Case& before, const Case& next) const {
  return before.expect.on(header.stack.nccl_version) != Verdict::ok || next.isolation == Isolation::process ||
         next.environment != before.environment ||
         (next.layout == Layout::processes) != (before.layout == Layout::processes);
}

Placement Runner::State::place(const Case& the_case, std::span<const Case> upcoming) const {
  Placement placement = placer.place(the_case.clamp_ranks(header.ranks),
                                     the_case.layout.value_or(options.layout), the_case.environment);
  int most = queues_for(the_case);
  const Case* before = &the_case;
  for (const Case& next : upcoming.first(std::min(upcoming.size(), kCasesToLookAhead))) {
    if (needs_fresh_worker(*std::exchange(before, &next), next)) break;
    most = std::max(most, queues_for(next));
  }
  placement.choose_queues(queues_for(the_case), most);
  return placement;
}

Program Runner::State::program_of(const Case& the_case, int ranks) const {
  Program program = expand(the_case, ranks);
  // The rules must see what the worker will, such as the user's CUDA_LAUNCH_BLOCKING.
  program.environment = the_case.environment;
  program.environment.insert(options.environment.begin(), options.environment.end());
  program.environment.insert(header.environment.begin(), header.environment.end());
  if (!options.own_ranks.empty()) require_joinable(the_case, program, options);
  return program;
}

std::vector<Placement> Runner::State::standbys(const Case& current, int repeats,
                                               std::span<const Case> upcoming) const {
  if (!options.own_ranks.empty()) return {};  // they stop at the first fault
  // A certain deadlock takes about a third as long as a worker's start.
  const std::size_t most = options.layout == Layout::processes ? 1 : 3;
  std::vector<Placement> placements;
  const Case* before = &current;
  const auto consider = [&](const Case& next, std::span<const Case> later) {
    if (needs_fresh_worker(*before, next) && placements.size() < most) {
      Placement placement = place(next, later);
      if (!unmet_requirement(next, placement, options).empty()) return;
      WorkerSpec& first = placement.crews.front().at(0);
      first.makes_world =
          placement.deployment.layout == Layout::threads && first.seats.size() == placement.posts.size();
      placements.push_back(std::move(placement));
    }
    before = &next;
  };
  for (int left = std::min(repeats, static_cast<int>(most)); left > 0; --left) consider(current, upcoming);
  for (std::size_t i = 0; i < std::min(upcoming.size(), kCasesToLookAhead); ++i)
    consider(upcoming[i], upcoming.subspan(i + 1));
  return placements;
}

Result Runner::State::run(const Case& the_case, Placement placement, std::span<const Case> upcoming,
                          int repeats, bool rerun) {
  const auto started = Clock::now();
  Result result{.name = the_case.name(),
                .expect = the_case.expect.on(header.stack.nccl_version),
                .reason = unmet_requirement(the_case, placement, options),
                .ranks = static_cast<int>(placement.posts.size()),
                .layout = placement.deployment.layout,
                .devices = placement.deployment.device_of,
                .tags = the_case.tags};
  if (!result.reason.empty()) return result;
  Task task{the_case, program_of(the_case, result.ranks), std::move(placement), result.expect};
  result.reason = unfit_program(the_case, task.program, task.placement, options, sites.introductions());
  if (!result.reason.empty()) return result;
  task.prediction = check(task.program, task.placement.deployment);
  task.isolation = isolation_of(the_case, task.program);
  header.shares_gpus |= task.placement.shares_gpus;
  header.settings_made.insert(task.placement.settings.begin(), task.placement.settings.end());
  repeat(task, upcoming, repeats, rerun, result);
  result.seconds = Seconds(Clock::now() - started).count();
  return result;
}

void Runner::State::repeat(const Task& task, std::span<const Case> upcoming, int repeats, bool rerun,
                           Result& result) {
  const bool sees_all = options.own_ranks.empty();
  std::vector<std::vector<TimerSample>> samples;
  int heaviest = -1;
  bool sound_once = false;
  for (int run = 0; stopped_because().empty(); ++run) {
    // An early verdict is a proof, which a rerun cannot add to.
    const bool doubtful = result.status == Status::fail && !(result.hang && result.hang->early_verdict);
    const bool extra = run >= repeats;
    if (extra && !(run == 1 && rerun && doubtful)) break;
    if (extra) executor.retire();
    Attempt attempt = executor.attempt(task, standbys(task.the_case, repeats - run - 1, upcoming));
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
      stopped = "after a fault the processes cannot agree on how to go on";
    if (judgement.status == Status::skip) break;
  }
  if (heaviest < 0) result.reason = stopped_because();
  result.intermittent = result.status == Status::fail && sound_once;
  result.timings = timings_of(task.program, samples);
}

Runner::Runner(RunOptions options) : state_(std::make_unique<State>(std::move(options))) {}

Runner::~Runner() = default;

const Report& Runner::header() const { return state_->header; }

Deployment Runner::deployment(const Case& the_case) const { return state_->place(the_case).deployment; }

void Runner::expect_only(std::span<const Case> cases) {
  for (const Case& the_case : cases) {
    const Program program = state_->program_of(the_case, state_->header.ranks);
    const Placement placement = state_->place(the_case);
    state_->queues[&the_case] = placement.queues == 0 ? 0 : queues_needed(program, placement.deployment);
  }
  state_->note_settings();
}

Result Runner::run(const Case& the_case, std::span<const Case> upcoming) {
  const RunOptions& options = state_->options;
  return state_->run(the_case, state_->place(the_case, upcoming), upcoming, options.repeat,
                     options.rerun_failures);
}

std::optional<Result> Runner::triage(std::span<const Case> upcoming) {
  State& state = *state_;
  const Case plain = platform_case();
  if (!state.queues.empty()) {
    state.queues[&plain] = queues_needed(expand(plain, state.header.ranks), state.place(plain).deployment);
  }
  Placement placement = state.place(plain, upcoming);
  state.queues.erase(&plain);
  const Result first = state.run(plain, std::move(placement), upcoming, 1, true);
  if (first.status != Status::fail) return {};
  // One that does not repeat is a failure to report, but no reason to leave the rest untried.
  if (first.intermittent) return first;
  const auto deadline = Clock::now() + kTimeForTriage;
  const auto retry = [&](const Environment& variables, const std::vector<int>& devices) {
    if (Clock::now() > deadline) return std::optional<Outcome>();
    const int ranks = devices.empty() ? first.ranks : static_cast<int>(devices.size());
    return state.run(plain, state.placer.place(ranks, first.layout, variables, devices), {}, 1, false)
        .outcome;
  };
  const bool one_site = state.header.other_stacks.empty();
  state.header.triage =
      triage_platform(first, one_site ? state.placer.devices_of(0) : std::vector<int>(), retry);
  state.stopped = "a plain all-reduce fails, so every scenario would";
  return first;
}

void Runner::finish() {
  state_->executor.retire();
  while (state_->sites.command({{.kind = Order::Kind::finish}}).dying) {
  }
}

std::string Runner::stopped_because() const { return state_->stopped_because(); }

}  // namespace scn
