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

std::optional<Result> Runner::triage(std::span<const Case> upcoming) {
  const Case plain = platform_case();
  const Result first = run_placed(plain, place(plain, upcoming), upcoming, {.rerun_failure = true});
  if (first.status != Status::fail) return {};
  // One that does not repeat is a failure to report, but no reason to leave the rest untried.
  if (first.intermittent) return first;
  const bool one_pool = header_.other_stacks.empty();
  header_.triage = triage_platform(first, one_pool ? placer_.devices_of(0) : std::vector<int>(),
                                   retrying(plain, first.layout));
  stopped_ = "a plain all-reduce fails, so every scenario would";
  return first;
}

std::optional<Result> Runner::check_gpu_pairs() {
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
  const Case all_pairs = gpu_pairs_case(distances);
  Result result = run_placed(all_pairs, place(all_pairs), {}, {.rerun_failure = true});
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

}  // namespace scn
