#include "runtime/report/measures.hpp"

#include <algorithm>

namespace scn {

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

const std::vector<double>& samples_of(const Timing& timing) {
  return timing.host_seconds.empty() ? timing.gpu_seconds : timing.host_seconds;
}

double algorithm_bandwidth(const Timing& timing) {
  const double seconds = median(samples_of(timing));
  return seconds > 0 ? static_cast<double>(timing.bytes) / seconds : 0;
}

double bus_bandwidth(const Timing& timing) { return algorithm_bandwidth(timing) * timing.bus_factor; }

std::string format_bandwidth(double bytes_per_second) {
  if (bytes_per_second >= 99.95e9) return strformat("{:.0f} GB/s", bytes_per_second / 1e9);
  return bytes_per_second >= 1e8 ? strformat("{:.3g} GB/s", bytes_per_second / 1e9)
                                 : strformat("{:.3g} MB/s", bytes_per_second / 1e6);
}

std::size_t count_ran(const Report& report) {
  return count_status(report, Status::pass) + count_status(report, Status::fail) +
         count_status(report, Status::observed);
}

std::size_t count_status(const Report& report, Status status) {
  const auto matches = [&](const Result& result) { return result.status == status; };
  const auto listed = std::ranges::count_if(report.results, matches);
  return static_cast<std::size_t>(listed) +
         (report.unlisted.contains(status) ? report.unlisted.at(status) : 0);
}

std::int64_t count_runs(const Result& result) {
  std::int64_t total = 0;
  for (const auto& [outcome, count] : result.runs) total += count;
  return result.runs.empty() && result.outcome ? 1 : total;
}

std::int64_t count_runs(const Result& result, Outcome outcome) {
  if (result.runs.empty()) return result.outcome == outcome ? 1 : 0;
  const auto found = result.runs.find(outcome);
  return found == result.runs.end() ? 0 : found->second;
}

std::string describe_runs(const Result& result) {
  const std::int64_t total = count_runs(result);
  if (total <= 1) return result.outcome ? std::string(name_of(*result.outcome)) : "not run";
  std::vector<std::string> parts;
  for (const auto& [outcome, count] : result.runs) {
    if (count > 0 && (outcome != Outcome::completed || count == total)) {
      parts.push_back(strformat("{} in {}", name_of(outcome), count));
    }
  }
  return strformat("{} of {} runs", join(parts, ", "), total);
}

std::vector<Position> stuck_positions(const Diagnosis& diagnosis) {
  const auto preference = [](const Position& position) {
    return std::pair(position.line != 0, position.kind == Position::Kind::host);
  };
  std::map<int, const Position*> by_rank;
  for (const Position& position : diagnosis.positions) {
    if (position.kind != Position::Kind::host && position.kind != Position::Kind::stream) continue;
    const Position*& best = by_rank[position.rank];
    if (best == nullptr || preference(position) > preference(*best)) best = &position;
  }
  std::vector<Position> stuck;
  stuck.reserve(by_rank.size());
  for (const auto& [rank, position] : by_rank) stuck.push_back(*position);
  return stuck;
}

}  // namespace scn
