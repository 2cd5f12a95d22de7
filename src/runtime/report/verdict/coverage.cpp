#include "runtime/report/verdict/coverage.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

void cover_gpus(const Report& report, NodeVerdict& verdict) {
  const std::string cases = counted(count_ran(report), "case");
  if (!report.other_stacks.empty()) {
    verdict.covered.push_back(strformat("{} with up to {} on {}.", cases, counted(report.ranks, "rank"),
                                        counted(hosts_of(report).size(), "host")));
    return;
  }
  const std::set<int> used = gpus_that_ran(report);
  verdict.covered.push_back(strformat("{} on GPU{} {}.", cases, used.size() == 1 ? "" : "s",
                                      rank_ranges({used.begin(), used.end()})));
  const auto installed = std::max<std::ptrdiff_t>(report.stack.installed_gpus, std::ssize(report.stack.gpus));
  if (installed > std::ssize(used)) {
    verdict.not_covered.push_back(
        strformat("{} of the node's {} GPUs.", installed - std::ssize(used), installed));
  }
}

std::string describe_pair_speeds(const std::vector<PairSpeed>& pairs) {
  std::map<std::string, std::set<double>> by_link;
  for (const PairSpeed& pair : pairs) by_link[pair.link].insert(pair.bandwidth);
  std::vector<std::string> parts;
  parts.reserve(by_link.size());
  for (const auto& [link, speeds] : by_link) {
    parts.push_back(format_bandwidth(*speeds.begin()) +
                    (speeds.size() == 1 ? "" : " to " + format_bandwidth(*speeds.rbegin())) +
                    (link.empty() ? "" : " over " + link));
  }
  return strformat("The speed of each pair: {}.", join(parts, "; "));
}

void cover_collectives(const Report& report, NodeVerdict& verdict) {
  if (!report.verified_collectives || report.verified_collectives->empty()) return;
  verdict.covered.push_back(
      strformat("Right results on every rank from {}.", join(*report.verified_collectives, ", ")));
  std::vector<std::string_view> lacking;
  for (const Operation& call : operations()) {
    if (is_transfer(call.op) && std::ranges::count(*report.verified_collectives, call.name) == 0)
      lacking.push_back(call.name);
  }
  if (!lacking.empty()) {
    verdict.not_covered.push_back(strformat("The calls that this {} lacks: {}.",
                                            traits_of(report.stack.backend).library, join(lacking, ", ")));
  }
}

void cover_skips(const Report& report, NodeVerdict& verdict) {
  if (report.fell_back_to_processes)
    verdict.not_covered.emplace_back("Ranks as threads of one process: /dev/shm is too small for that.");
  if (const std::size_t skipped = count_status(report, Status::skip); skipped != 0)
    verdict.not_covered.push_back(counted(skipped, "skipped case") + '.');
  std::map<Obstacle, std::vector<const Result*>> forbidden;
  for (const Result& result : report.results) {
    if (result.status == Status::skip && is_environmental(result.obstacle))
      forbidden[result.obstacle].push_back(&result);
  }
  for (const auto& [obstacle, results] : forbidden) {
    verdict.not_covered.push_back(strformat("Of those, {} like {}: {}.", results.size(),
                                            results.front()->name, results.front()->reason));
  }
}

void cover_links(const Report& report, NodeVerdict& verdict) {
  if (report.verified_gpu_pairs != 0) {
    verdict.covered.push_back(
        strformat("Data in both directions on {}.", counted(report.verified_gpu_pairs, "GPU pair")));
    if (report.pair_speeds.empty()) verdict.not_covered.emplace_back("The speed of each GPU pair.");
  } else if (report.shares_gpus && gpus_that_ran(report).size() == 1 && report.other_stacks.empty()) {
    verdict.not_covered.emplace_back("Links between GPUs: all ranks shared one GPU.");
  } else {
    verdict.not_covered.emplace_back("A verified transfer on every GPU pair.");
  }
  if (!report.pair_speeds.empty()) verdict.covered.push_back(describe_pair_speeds(report.pair_speeds));
  const auto lone_pairs = std::ranges::count_if(report.pair_speeds, [&](const PairSpeed& pair) {
    return (pair.link.empty() && !is_sim(report)) ||
           std::ranges::count(report.pair_speeds, pair.link, &PairSpeed::link) == 1;
  });
  if (lone_pairs != 0) {
    verdict.not_covered.push_back(
        strformat("Whether the speed of {} is normal: no other pair is known to have the same link.",
                  counted(lone_pairs, "GPU pair")));
  }
  if (!report.transports.empty()) {
    verdict.covered.push_back(
        strformat("The transports that NCCL connected: {}.", join(report.transports, ", ")));
  } else if (!is_sim(report)) {
    verdict.not_covered.push_back(
        strformat("Which transports {} used is not known.", traits_of(report.stack.backend).library));
  }
  if (hosts_of(report).size() == 1)
    verdict.not_covered.emplace_back("The network between nodes: a build from source with MPI tests it.");
}

void cover_bandwidth(const Report& report, NodeVerdict& verdict) {
  const auto result = std::ranges::find(report.results, kBandwidthCase, &Result::name);
  if (result == report.results.end() || result->timings.empty()) {
    verdict.not_covered.push_back(strformat("Bandwidth: {} did not measure it.", kBandwidthCase));
    return;
  }
  const Timing& timing = result->timings.front();
  const double floor = report.min_bus_bandwidth;
  verdict.covered.push_back(strformat("An all-reduce of {}: bus bandwidth {}{}.", format_bytes(timing.bytes),
                                      format_bandwidth(bus_bandwidth(timing)),
                                      floor == 0 ? "" : ", against a floor of " + format_bandwidth(floor)));
  if (floor == 0)
    verdict.not_covered.emplace_back("Whether that bandwidth is enough: --min-busbw sets a floor.");
}

}  // namespace

std::set<int> gpus_that_ran(const Report& report) {
  std::set<int> gpus;
  for (const Result& result : report.results) {
    if (result.status != Status::skip) gpus.insert(result.devices.begin(), result.devices.end());
  }
  return gpus;
}

void describe_coverage(const Report& report, NodeVerdict& verdict) {
  if (is_sim(report)) verdict.not_covered.emplace_back("Any real GPU, driver or NCCL.");
  cover_gpus(report, verdict);
  cover_collectives(report, verdict);
  cover_links(report, verdict);
  cover_bandwidth(report, verdict);
  cover_skips(report, verdict);
}

}  // namespace scn
