#include <climits>

#include "cli/command.hpp"
#include "runtime/gtest/host/host.hpp"
#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

Flags gtest_host_flags() {
  return {{"events", "FILE", ""},    {"recovers", "", ""},
          {"ranks", "N", ""},        {"milliseconds", "N", ""},
          {"gpus", "N", ""},         {"multiprocessors", "N", ""},
          {"nccl-version", "N", ""}, {"env", "NAME=VALUE", "", true}};
}

Exit gtest_host_command(const Arguments& arguments) {
  const auto number = [&](std::string_view flag, int most) {
    return static_cast<int>(arguments.integer(flag, 1, 0, most));
  };
  gtest_host::Request request{.command = arguments.words,
                              .events = arguments.text("events"),
                              .ranks = number("ranks", limits::kRanks),
                              .timeout = std::chrono::milliseconds(number("milliseconds", INT_MAX)),
                              .recovers = arguments.has("recovers"),
                              .gpus = number("gpus", limits::kRanks),
                              .multiprocessors = number("multiprocessors", INT_MAX),
                              .nccl_version = number("nccl-version", INT_MAX)};
  for (const std::string& assignment : arguments.all("env")) {
    const std::size_t sign = assignment.find('=');
    request.environment[assignment.substr(0, sign)] = assignment.substr(sign + 1);
  }
  gtest_host::run(request);
  return Exit::ok;
}

/// Hidden: only NCCL_TEST starts it.
const Registration kGtestHost({"gtest-host", kTakesCommand, "", gtest_host_flags, gtest_host_command});

}  // namespace
}  // namespace scn
