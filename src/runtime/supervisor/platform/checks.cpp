#include "runtime/supervisor/platform/nccl_log.hpp"
#include "runtime/supervisor/platform/pair_speed.hpp"
#include "runtime/supervisor/runner.hpp"

// The runner's own cases, which it runs before those that were selected.
namespace scn {

/// Runs the case once more with other settings or GPUs, until five minutes are spent.
Retry Runner::retrying(const Case& the_case, Layout layout) {
  const auto deadline = Clock::now() + std::chrono::minutes(5);
  return [this, &the_case, layout, deadline](const Environment& variables, const std::vector<int>& devices) {
    if (Clock::now() > deadline) return std::optional<Outcome>();
    const int ranks = devices.empty() ? header_.ranks : static_cast<int>(devices.size());
    const Placement placement =
        placer_.place({.ranks = ranks, .layout = layout, .environment = variables, .devices = devices});
    return run_placed(the_case, placement, {}, {}).outcome;
  };
}

Result Runner::run_check(Case check, const Environment& variables, std::span<const Case> upcoming) {
  check.environment = variables;
  check.built_in = true;
  return run_placed(check, place(check, upcoming), upcoming, {.rerun_failure = true});
}

std::vector<Result> Runner::check_platform(std::span<const Case> upcoming) {
  // Whoever has turned on NCCL's whole log wants to read that of these checks too.
  const auto level = header_.environment.find("NCCL_DEBUG");
  const bool user_reads_log = level != header_.environment.end() &&
                              (uppercase(level->second) == "INFO" || uppercase(level->second) == "TRACE");
  const CapturedLog log(traits_of(options_.backend).writes_nccl_log && !user_reads_log);
  std::vector<Result> failures;
  const auto note = [&](std::optional<Result> failure) {
    if (failure) failures.emplace_back(std::move(*failure)).log += warnings_in(log.text());
  };
  note(check_all_reduce(log.environment(), upcoming));
  note(check_gpu_pairs(log.environment(), upcoming));
  note(check_pair_speed(log.environment()));
  header_.transports = transports_in(log.text());
  return failures;
}

std::optional<Result> Runner::check_all_reduce(const Environment& variables, std::span<const Case> upcoming) {
  const Case plain = platform_case();
  const Result first = run_check(plain, variables, upcoming);
  if (first.status != Status::fail) return {};
  // One that does not repeat is a failure to report, but no reason to leave the rest untried.
  if (first.intermittent) return first;
  const bool one_pool = header_.other_stacks.empty();
  header_.triage = triage_platform(first, one_pool ? placer_.devices_of(0) : std::vector<int>(),
                                   retrying(plain, first.layout), traits_of(options_.backend));
  stopped_ = "a plain all-reduce fails, so every scenario would";
  return first;
}

std::optional<Result> Runner::check_gpu_pairs(const Environment& variables, std::span<const Case> upcoming) {
  const std::vector<RankPlacement> ranks = placer_.place({header_.ranks, options_.layout}).ranks;
  std::map<std::string, std::map<int, int>> by_host;  // a rank for each physical GPU
  for (int rank = 0; rank < header_.ranks; ++rank)
    by_host[pools_.infos()[ranks[rank].pool].stack.host].emplace(ranks[rank].physical, rank);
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
  Result result = run_check(gpu_pairs_case(distances), variables, upcoming);
  if (result.status == Status::pass) header_.verified_gpu_pairs = pairs;
  if (result.status != Status::fail) return {};
  if (header_.other_stacks.empty() && !result.intermittent) {
    const std::set<int> used(result.devices.begin(), result.devices.end());
    const Case one_pair = gpu_pairs_case({1});
    const std::string finding = try_each_pair({used.begin(), used.end()}, retrying(one_pair, result.layout));
    if (!finding.empty()) result.reason += ". " + finding;
  }
  return result;
}

std::optional<Result> Runner::check_pair_speed(const Environment& variables) {
  const bool rank_per_gpu = header_.other_stacks.empty() && !header_.shares_gpus;
  if (header_.verified_gpu_pairs == 0 || !rank_per_gpu || header_.ranks > kMostGpusToTime) return {};
  const Case timed = pair_speed_case(header_.ranks, options_.backend);
  std::set<std::size_t> slow;
  Result result;
  // A pair is slow only if a second run, on a new worker, finds it slow again.
  for (const bool first_run : {true, false}) {
    result = run_check(timed, variables, {});
    if (result.status != Status::pass)
      return result.status == Status::fail ? std::optional(result) : std::nullopt;
    header_.pair_speeds = pair_speeds(result, header_.stack);
    const std::set<std::size_t> before = std::exchange(slow, slow_pairs(result, header_.stack));
    if (!first_run) std::erase_if(slow, [&](std::size_t pair) { return !before.contains(pair); });
    if (slow.empty()) return {};
    executor_.retire();
  }
  result.status = Status::fail;
  result.reason = describe_slow_pairs(header_.pair_speeds, slow);
  result.timings.clear();
  return result;
}

}  // namespace scn
