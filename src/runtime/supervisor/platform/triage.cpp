#include "runtime/supervisor/platform/triage.hpp"

#include <algorithm>

namespace scn {
namespace {

using Pair = std::pair<int, int>;

std::string blame_pairs(const std::vector<int>& devices, const std::vector<Pair>& failed, std::size_t tried) {
  if (failed.empty()) return "Each pair of GPUs that was tried works alone, so the fault needs more of them.";
  if (failed.size() == tried) return "No pair of GPUs that was tried works alone.";
  // The first GPU's pairs come first, so a search that was cut short would always point at it.
  const bool tried_all = tried == devices.size() * (devices.size() - 1) / 2;
  for (const int gpu : devices) {
    const auto has_it = [&](const Pair& pair) { return pair.first == gpu || pair.second == gpu; };
    if (tried_all && failed.size() > 1 && std::ranges::all_of(failed, has_it)) {
      return strformat(
          "Every pair that fails includes GPU {}: suspect it or its link, and leave it out with --devices.",
          gpu);
    }
  }
  std::vector<int> always_fail;
  std::ranges::copy_if(devices, std::back_inserter(always_fail), [&](int gpu) {
    const auto has_it = [&](const Pair& pair) { return pair.first == gpu || pair.second == gpu; };
    return std::ranges::count_if(failed, has_it) == std::ssize(devices) - 1;
  });
  const auto is_explained = [&](const Pair& pair) {
    return std::ranges::count(always_fail, pair.first) + std::ranges::count(always_fail, pair.second) != 0;
  };
  if (tried_all && std::ranges::all_of(failed, is_explained)) {
    return strformat(
        "A pair fails exactly if it includes one of GPUs {}: suspect them, and leave them out with "
        "--devices.",
        rank_ranges(always_fail, 0));
  }
  std::vector<std::string> names;
  names.reserve(failed.size());
  for (const auto& [first, second] : failed) names.push_back(strformat("{},{}", first, second));
  if (!tried_all)
    return strformat("These pairs of GPUs fail, and not all were tried: {}.", join(names, "; "));
  return strformat("Only these pairs of GPUs fail, so suspect the path between them: {}.", join(names, "; "));
}

std::string describe_unrelated_cures(const std::vector<TriageAttempt>& attempts) {
  std::vector<std::string> changes;
  for (const TriageAttempt& attempt : attempts) {
    if (attempt.outcome == Outcome::completed) changes.push_back(attempt.change);
  }
  return strformat(
      "It works with each of {}. They turn off different things, so they do not show the cause, and the "
      "fault may come and go. Run it again with NCCL_DEBUG=INFO.",
      join(changes, ", "));
}

std::string describe_no_cure(const Result& failure, const TriageScope& scope, const BackendTraits& backend) {
  if (backend.switches.empty()) return strformat("Look for {}.", backend.health_tool);
  const bool in_init = failure.hang && failure.hang->phase == Phase::init;
  return strformat("No switch that was tried makes it work. {}Run it with NCCL_DEBUG=INFO, and check {}.",
                   scope.spans_nodes ? "Test each node alone, to tell a bad node from a bad network. " : "",
                   in_init || scope.spans_nodes ? "NCCL_SOCKET_IFNAME and the firewall"
                                                : strformat("that {}, {} and the driver suit each other",
                                                            backend.library, backend.runtime));
}

}  // namespace

Case platform_case() {
  return case_from_text("platform/all-reduce",
                        "ranks 1..\nrank all:\n  all_reduce count=1024\n  stream_sync\n");
}

Case gpu_pairs_case(const std::set<int>& distances) {
  std::string text = "ranks 2..\nrank all:\n  warm_up\n";
  for (const int distance : distances) {
    text += strformat(
        "  group_start\n  send to=(rank+{})%ranks size=1MiB\n  recv from=(rank+ranks-{})%ranks size=1MiB\n"
        "  group_end\n  stream_sync\n",
        distance, distance);
  }
  return case_from_text("platform/gpu-pairs", text);
}

std::string try_each_pair(const std::vector<int>& devices, const Retry& retry) {
  std::vector<Pair> failed;
  std::size_t tried = 0;
  for (auto first = devices.begin(); devices.size() > 2 && first != devices.end(); ++first) {
    for (auto second = first + 1; second != devices.end(); ++second) {
      const auto outcome = retry({}, {*first, *second});
      tried += outcome ? 1 : 0;
      if (outcome && outcome != Outcome::completed) failed.emplace_back(*first, *second);
    }
  }
  return tried == 0 ? "" : blame_pairs(devices, failed, tried);
}

Triage triage_platform(const Result& failure, const TriageScope& scope, const Retry& retry,
                       const BackendTraits& backend) {
  Triage triage;
  bool stopped = false;
  const auto attempt = [&](const std::string& change, const Environment& variables,
                           const std::vector<int>& gpus) {
    const auto outcome = stopped ? std::nullopt : retry(variables, gpus);
    stopped = !outcome;
    if (outcome) triage.attempts.push_back({change, *outcome});
    return outcome;
  };
  std::vector<std::string> findings;
  std::set<std::string_view> cures;
  for (const TriageSwitch& entry : backend.switches) {
    const bool nccl_names_it = contains(log_and_messages(failure), entry.variable);
    if (entry.needs_nodes && !scope.spans_nodes && !nccl_names_it) continue;
    // A wider switch than one that works would work too, and its usual cause would be the wrong one.
    if (std::ranges::any_of(entry.includes,
                            [&](std::string_view variable) { return cures.contains(variable); }))
      continue;
    const std::string change = strformat("{}={}", entry.variable, entry.value);
    const auto outcome = attempt(change, {{std::string(entry.variable), std::string(entry.value)}}, {});
    if (!outcome) {
      findings.push_back(strformat("The triage was cut short before it had tried {}.", change));
      break;
    }
    if (outcome != Outcome::completed) continue;
    cures.insert(entry.variable);
    findings.push_back(strformat("It works with {}. {}", change, entry.usual_cause));
  }
  if (cures.size() > 1) findings = {describe_unrelated_cures(triage.attempts)};
  if (findings.empty()) findings.push_back(describe_no_cure(failure, scope, backend));
  const std::string pairs =
      try_each_pair(scope.devices, [&](const Environment& variables, const std::vector<int>& gpus) {
        return attempt(strformat("GPUs {},{}", gpus[0], gpus[1]), variables, gpus);
      });
  if (!pairs.empty()) findings.push_back(pairs);
  triage.conclusion = join(findings, " ");
  return triage;
}

}  // namespace scn
