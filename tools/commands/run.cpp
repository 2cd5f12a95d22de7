#include <algorithm>
#include <charconv>

#include "cli/report_flags.hpp"
#include "cli/rerun.hpp"
#include "cli/run_flags.hpp"
#include "cli/selection.hpp"
#include "runtime/report/json_read.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/verdict/findings.hpp"

namespace scn {
namespace {

// Sim's GPU memory is the host's, and it is for laptops.
constexpr std::uint64_t kSimSuiteMemory = 160U << 20U;
constexpr std::uint64_t kSimNamedMemory = 2ULL << 30U;
constexpr const char* kSimBandwidthSize = "1MiB";

Flags run_command_flags() {
  Flags flags = selection_flags() + run_flags();
  *std::ranges::find(flags, "nccl", &Flag::name) = {
      "nccl", "PATH",
      "The NCCL library to load, 2.17 or later. By default the loader's libnccl.so.2, or else that of the "
      "Python "
      "environment that holds this program. With several, it runs the cases on each and says what changed.",
      true};
  return flags +
         Flags{{"min-busbw", "GB/s", "Fails the node if a large all-reduce has less bus bandwidth."},
               {"fail-fast", "", "Starts no case after one has failed."},
               {"rerun", "REPORT", "Runs the cases that failed in a saved report, with that run's flags."}} +
         report_flags() + run_output_flags();
}

/// In bytes a second.
double parse_bandwidth(std::string_view text) {
  text = trim(text);
  double gigabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), gigabytes);
  const std::string_view unit = trim({end, text.end()});
  if (error != std::errc() || !(gigabytes > 0 && gigabytes < 1e9) || !(unit.empty() || unit == "GB/s"))
    throw InputError(strformat("'{}' is not a number of gigabytes a second, such as 300 or 300GB/s", text));
  return gigabytes * 1e9;
}

void prepare_bandwidth_case(const RunOptions& options, std::vector<Case>& cases) {
  const auto measures = [](const Case& the_case) { return the_case.name() == kBandwidthCase; };
  if (options.min_bus_bandwidth != 0 && std::ranges::none_of(cases, measures))
    cases.push_back(selected_case({.words = {std::string(kBandwidthCase)}}));
  const auto found = std::ranges::find_if(cases, measures);
  if (found != cases.end() && options.backend == BackendKind::sim &&
      found->bindings == found->scenario->parameters)
    found->bindings["size"] = kSimBandwidthSize;
}

Exit run_selection(const Arguments& arguments, bool checks_platform) {
  RunOptions options = run_options(arguments);
  options.fail_fast = arguments.has("fail-fast");
  if (checks_platform) options.checks_platform = true;
  options.min_bus_bandwidth = arguments.parsed("min-busbw", parse_bandwidth).value_or(0);
  options.flags = flags_to_keep(arguments);
  if (options.backend == BackendKind::sim && options.max_memory == 0) {
    options.max_memory = arguments.words.empty() ? kSimSuiteMemory : kSimNamedMemory;
  }
  // If only the checks of the platform are to be run again, one small case follows them.
  const bool platform_alone = checks_platform && arguments.words.empty();
  std::vector<Case> cases =
      platform_alone ? selected_cases({.words = {"basic/ring"}}) : selected_cases(arguments);
  prepare_bandwidth_case(options, cases);
  if (arguments.all("nccl").size() > 1) return run_on_libraries(cases, options, arguments);
  ConsoleReporter console(console_options(arguments));
  return run_cases(cases, options, arguments, &console);
}

Exit run_command(const Arguments& arguments) {
  const std::optional<Report> earlier = arguments.parsed("rerun", read_report);
  if (!earlier) return run_selection(arguments, /*checks_platform=*/false);
  const Failures failures = failures_of(*earlier);
  if (failures.empty()) {
    complain(strformat("no case failed in {}{}", arguments.text("rerun"),
                       earlier->stopped_because.empty() ? "" : ", but: " + earlier->stopped_because));
    return Exit::nothing_ran;
  }
  if (const std::string& path = earlier->stack.nccl_path; !path.empty() && !arguments.has("nccl"))
    complain(strformat("the report's run loaded {}; if this one loads another library, give --nccl", path));
  return run_selection(rerun_arguments(arguments, *earlier), std::ranges::any_of(failures, [](auto* failure) {
                         return is_platform_check(*failure);
                       }));
}

const Registration kRun({"run", "[NAME|GLOB|FILE...]",
                         "Runs scenarios under the watchdog; with no name, the default suite.",
                         run_command_flags, run_command,
                         "run --tag quick --json node.json\n"
                         "run p2p/one-to-many:pageable --repeat 5"});

}  // namespace
}  // namespace scn
