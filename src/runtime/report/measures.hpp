#pragma once

#include <string>
#include <vector>

#include "runtime/report/result.hpp"

// Figures that follow from a report, worked out in one place so that every format shows the same.
namespace scn {

/// 0 if there are no values.
double median(std::vector<double> values);

/// The samples that bandwidths and comparisons rest on: host time, as in nccl-tests, where there is any.
const std::vector<double>& samples_of(const Timing& timing);

/// On a busy machine, sim's threads can wait this long for a core. A smaller difference between two of its
/// timers means nothing.
inline constexpr double kSimSlackSeconds = 0.02;

/// In bytes a second, from the median sample; 0 if nothing was measured.
double algorithm_bandwidth(const Timing& timing);
double bus_bandwidth(const Timing& timing);

/// "370 GB/s" or "12.5 MB/s".
std::string format_bandwidth(double bytes_per_second);

/// The scenario whose bus bandwidth the verdict gives, and --min-busbw judges.
inline constexpr std::string_view kBandwidthCase = "bench/bandwidth";

std::size_t count_status(const Report& report, Status status);

/// The cases that were not skipped.
std::size_t count_ran(const Report& report);

/// Whether a supervisor's own check of the platform gave this result.
inline bool is_platform_check(const Result& result) { return result.name.starts_with("platform/"); }

/// How often the case ran, and how many of those runs ended that way.
std::int64_t count_runs(const Result& result);
std::int64_t count_runs(const Result& result, Outcome outcome);

/// "hang in 2 of 6 runs", or just "hang" after one run.
std::string describe_runs(const Result& result);

/// One position for each stuck rank: its host's call, or its stream's if the host has no steps left.
std::vector<Position> stuck_positions(const Diagnosis& diagnosis);

}  // namespace scn
