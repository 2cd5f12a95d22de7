#include "runtime/report/bench_table.hpp"

#include <utility>

#include "runtime/report/console.hpp"
#include "runtime/report/measures.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

std::string heading() {
  return strformat("\n{:<14} {:>12} {:>12} {:>10} {:>5} {:>10} {:>10} {:>10} {:>10} {:>7}\n", "call", "bytes",
                   "count", "type", "op", "host us", "GPU us", "algbw GB/s", "busbw GB/s", "wrong");
}

std::string row(const Timing& timing, std::uint64_t wrong) {
  constexpr double kMicro = 1e6;
  constexpr double kGiga = 1e9;
  return strformat("{:<14} {:>12} {:>12} {:>10} {:>5} {:>10.2f} {:>10.2f} {:>10.2f} {:>10.2f} {:>7}\n",
                   timing.name, timing.bytes, timing.count, timing.type,
                   timing.reduction.empty() ? "-" : timing.reduction, median(timing.host_seconds) * kMicro,
                   median(timing.gpu_seconds) * kMicro, algorithm_bandwidth(timing) / kGiga,
                   bus_bandwidth(timing) / kGiga, wrong);
}

}  // namespace

void BenchTable::suite_started(const Report& report, std::size_t /*cases*/) {
  write_file("-", format_header(report));
}

void BenchTable::case_ended(const Result& result) {
  std::uint64_t wrong = 0;
  for (const Fault& fault : result.faults) wrong += fault.element ? fault.element->wrong : 0;
  std::string text;
  for (const Timing& timing : result.timings) {
    if (!std::exchange(has_heading_, true)) text += heading();
    text += row(timing, wrong);
  }
  const std::string skip = result.status == Status::skip ? result.reason : "";
  if (result.status == Status::fail || (!skip.empty() && skip != last_skip_)) {
    Result untimed = result;
    untimed.timings.clear();
    text += format_result(untimed, true);
  }
  last_skip_ = skip;
  write_file("-", text);
}

void BenchTable::suite_ended(const Report& report) { write_file("-", format_summary(report)); }

}  // namespace scn
