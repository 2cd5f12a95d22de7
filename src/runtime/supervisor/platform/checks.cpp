#include "runtime/report/stack_facts.hpp"
#include "runtime/supervisor/outcome/obstacles.hpp"
#include "runtime/supervisor/platform/collectives.hpp"
#include "runtime/supervisor/platform/pair_speed.hpp"
#include "runtime/supervisor/runner.hpp"

// The runner's own cases, which it runs before those that were selected.
namespace scn {
namespace {

bool needs_attention(const Result& check) {
  return check.status == Status::fail || is_environmental(check.obstacle);
}

}  // namespace

/// Runs the case once more with other settings or GPUs, until five minutes are spent.
Retry Runner::retrying(const Case& the_case, Layout layout) {
  const auto deadline = Clock::now() + std::chrono::minutes(5);
  return [this, &the_case, layout, deadline](const Environment& variables, const std::vector<int>& devices) {
    if (Clock::now() > deadline) return std::optional<Outcome>();
    const int ranks = devices.empty() ? header_.ranks : static_cast<int>(devices.size());
    const Placement placement =
        placer_.place({.ranks = ranks, .layout = layout, .environment = variables, .devices = devices});
    const Result result = run_placed(the_case, placement, {}, {});
    // A setting that the environment forbids does not help, and the next one still may.
    return is_environmental(result.obstacle) ? Outcome::error : result.outcome;
  };
}

Result Runner::run_check(Case check, const CapturedLog& log, std::span<const Case> upcoming) {
  check.environment = log.environment();
  check.built_in = true;
  Result result = run_placed(check, place(check, upcoming), upcoming, {.rerun_failure = true});
  if (result.status != Status::fail) return result;
  const std::string text = log.text();
  result.log += warnings_in(text);
  excuse_environment(result, header_.stack, has_peer_processes(), text);
  return result;
}

std::optional<Result> Runner::check_gpu_count() {
  const auto [host, gpus] = placer_.fewest_gpus();
  if (gpus >= options_.require_gpus) return {};
  stopped_ = strformat("{} shows {}, and --require-gpus asks for {}", host, counted(gpus, "GPU"),
                       options_.require_gpus);
  // The GPUs that the run was not given may be sound.
  const bool given_fewer = !options_.devices.empty() || was_given_fewer_gpus(header_, options_.require_gpus);
  return Result{.name = "platform/gpu-count",
                .status = Status::fail,
                .outcome = Outcome::error,
                .reason = stopped_,
                .runs = {{Outcome::error, 1}},
                .obstacle = given_fewer ? Obstacle::hidden_gpus : Obstacle::none};
}

std::vector<Result> Runner::check_platform(std::span<const Case> upcoming) {
  std::vector<Result> results = run_checks(upcoming);
  const bool lacks_room = std::ranges::count(results, Obstacle::shared_memory, &Result::obstacle) != 0;
  if (!lacks_room || options_.layout != Layout::threads || options_.layout_given) return results;
  // Between the threads of one process NCCL keeps its buffers in /dev/shm. Between processes it need not.
  options_.layout = header_.layout = Layout::processes;
  header_.fell_back_to_processes = true;
  most_standbys_ = 1;
  stopped_.clear();
  expect_only(upcoming);
  std::vector<Result> again = run_checks(upcoming);
  // A failure that had nothing to do with /dev/shm still counts.
  std::erase_if(results, [](const Result& result) { return result.obstacle != Obstacle::none; });
  std::erase_if(again, [&](const Result& result) {
    return std::ranges::count(results, result.name, &Result::name) != 0;
  });
  results.insert(results.end(), again.begin(), again.end());
  return results;
}

std::vector<Result> Runner::run_checks(std::span<const Case> upcoming) {
  // Whoever has turned on NCCL's whole log wants to read that of these checks too.
  const auto level = header_.environment.find("NCCL_DEBUG");
  const bool user_reads_log = level != header_.environment.end() &&
                              (uppercase(level->second) == "INFO" || uppercase(level->second) == "TRACE");
  const CapturedLog log(traits_of(options_.backend).writes_nccl_log && !user_reads_log);
  std::vector<Result> results;
  for (const std::optional<Result>& result : {check_all_reduce(log, upcoming), check_gpu_pairs(log, upcoming),
                                              check_collectives(log, upcoming), check_pair_speed(log)}) {
    if (result) results.push_back(*result);
  }
  header_.transports = transports_in(log.text());
  return results;
}

std::optional<Result> Runner::check_all_reduce(const CapturedLog& log, std::span<const Case> upcoming) {
  const Case plain = platform_case();
  const Result first = run_check(plain, log, upcoming);
  if (!needs_attention(first)) return {};
  // One that does not repeat is a failure to report, but no reason to leave the rest untried.
  if (first.intermittent) return first;
  if (first.obstacle != Obstacle::none) {
    stopped_ = "a plain all-reduce cannot run here, so no scenario could";
    return first;
  }
  const TriageScope scope{
      .devices = header_.other_stacks.empty() ? placer_.devices_of(0) : std::vector<int>(),
      .spans_nodes = !header_.other_stacks.empty()};
  header_.triage = triage_platform(first, scope, retrying(plain, first.layout), traits_of(options_.backend));
  stopped_ = "a plain all-reduce fails, so every scenario would";
  return first;
}

std::optional<Result> Runner::check_collectives(const CapturedLog& log, std::span<const Case> upcoming) {
  if (!stopped_because().empty()) return {};
  const std::vector<std::string> calls =
      collectives_of(options_.backend, header_.stack.nccl_version, header_.ranks);
  Result result = run_check(collectives_case(calls, header_.ranks), log, upcoming);
  if (result.status == Status::pass) header_.verified_collectives = calls;
  if (result.outcome == Outcome::wrong_data) result.reason = describe_wrong_data(result, header_);
  const bool cut_short = result.status == Status::skip && result.obstacle == Obstacle::none;
  return result.status == Status::pass || cut_short ? std::nullopt : std::optional(result);
}

std::optional<Result> Runner::check_gpu_pairs(const CapturedLog& log, std::span<const Case> upcoming) {
  const std::vector<RankPlacement> ranks = placer_.place({header_.ranks, options_.layout}).ranks;
  std::map<std::string, std::map<int, int>> by_host;  // a rank for each physical GPU
  for (int rank = 0; rank < header_.ranks; ++rank)
    by_host[pools_.infos()[ranks[rank].pool].stack.hostname].emplace(ranks[rank].physical, rank);
  std::set<int> distances;
  int pairs = 0;
  for (const auto& [host, gpus] : by_host) {
    pairs += static_cast<int>(gpus.size() * (gpus.size() - 1) / 2);
    for (const auto& [from_gpu, from] : gpus) {
      for (const auto& [to_gpu, to] : gpus) {
        if (from != to) distances.insert((to - from + header_.ranks) % header_.ranks);
      }
    }
  }
  if (pairs == 0 || !stopped_because().empty()) return {};
  Result result = run_check(gpu_pairs_case(distances), log, upcoming);
  if (result.status == Status::pass) header_.verified_gpu_pairs = pairs;
  if (!needs_attention(result)) return {};
  if (header_.other_stacks.empty() && !result.intermittent && result.obstacle == Obstacle::none) {
    const std::set<int> used(result.devices.begin(), result.devices.end());
    const Case one_pair = gpu_pairs_case({1});
    const std::string finding = try_each_pair({used.begin(), used.end()}, retrying(one_pair, result.layout));
    if (!finding.empty()) result.reason += ". " + finding;
  }
  return result;
}

std::optional<Result> Runner::check_pair_speed(const CapturedLog& log) {
  const bool rank_per_gpu = header_.other_stacks.empty() && !header_.shares_gpus;
  if (header_.verified_gpu_pairs == 0 || !rank_per_gpu || header_.ranks > kMostGpusToTime) return {};
  const Case timed = pair_speed_case(header_.ranks, options_.backend);
  std::set<std::size_t> slow;
  Result result;
  // A pair is slow only if a second run, on a new worker, finds it slow again.
  for (const bool first_run : {true, false}) {
    result = run_check(timed, log, {});
    if (result.status != Status::pass) return needs_attention(result) ? std::optional(result) : std::nullopt;
    header_.pair_speeds = pair_speeds(result, header_.stack);
    const std::set<std::size_t> before = std::exchange(slow, slow_pairs(result, header_.stack));
    if (!first_run) std::erase_if(slow, [&](std::size_t pair) { return !before.contains(pair); });
    if (slow.empty()) return {};
    executor_.retire();
  }
  result.status = Status::fail;
  result.reason = describe_slow_pairs(header_.pair_speeds, slow);
  result.timings.clear();
  if (has_gpu_in_use(header_)) result.obstacle = Obstacle::gpu_in_use;
  return result;
}

}  // namespace scn
