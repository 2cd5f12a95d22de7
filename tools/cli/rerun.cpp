#include "cli/rerun.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/verdict/findings.hpp"

namespace scn {
namespace {

/// --nccl is not among them: a report may come from anywhere, and must not choose what code is loaded.
constexpr auto kKeptFlags =
    std::to_array<std::string_view>({"ranks", "devices", "timeout", "repeat", "fresh", "one-at-a-time",
                                     "require-gpus", "max-memory", "sim-seed", "set", "min-busbw", "rerun"});

}  // namespace

FlagValues flags_to_keep(const Arguments& arguments) {
  FlagValues kept;
  for (const std::string_view flag : kKeptFlags) {
    if (arguments.has(flag)) kept.emplace(flag, arguments.all(flag));
  }
  return kept;
}

Arguments rerun_arguments(Arguments arguments, const Report& report) {
  if (!arguments.words.empty() || arguments.has("tag"))
    throw InputError("--rerun chooses the cases; give no names and no --tag with it");
  FlagValues flags = report.flags;
  std::erase_if(flags, [](const auto& flag) {
    return flag.second.empty() || std::ranges::count(kKeptFlags, flag.first) == 0;
  });
  flags["backend"] = {std::string(name_of(report.stack.backend))};
  flags["layout"] = {std::string(name_of(report.layout))};
  if (report.ranks_given) flags["ranks"] = {std::to_string(report.ranks)};
  if (report.skew_seed) flags["skew-seed"] = {std::to_string(*report.skew_seed)};
  // These two count the GPUs of the first run.
  if (arguments.has("devices")) flags.erase("ranks"), flags.erase("require-gpus");
  if (arguments.has("set")) {
    const std::vector<std::string> given = arguments.all("set");
    arguments.flags["set"] = flags["set"];
    std::ranges::copy(given, std::back_inserter(arguments.flags["set"]));
  }
  const Failures failures = failures_of(report);
  if (std::ranges::count(failures, kBandwidthCase, &Result::name) == 0) flags.erase("min-busbw");
  arguments.flags.insert(flags.begin(), flags.end());
  for (const Result* failure : failures) {
    if (!is_platform_check(*failure)) arguments.words.push_back(failure->name);
  }
  return arguments;
}

}  // namespace scn
