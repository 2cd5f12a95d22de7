#include <random>

#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "runtime/fuzz/fuzzer.hpp"
#include "runtime/report/console_reporter.hpp"

namespace scn {
namespace {

constexpr Duration kDefaultDuration = std::chrono::minutes(1);
constexpr int kDefaultFailures = 10;
constexpr int kDefaultColdPercent = 2;

class FuzzConsole : public ConsoleReporter {
 public:
  FuzzConsole(std::uint64_t seed, bool verbose) : ConsoleReporter({.verbose = verbose}), seed_(seed) {}

  void suite_started(const Report& report, std::size_t cases) override {
    print(strformat("Random programs of seed {}\n", seed_));
    ConsoleReporter::suite_started(report, cases);
  }

 private:
  std::uint64_t seed_;
};

Flags fuzz_command_flags() {
  return Flags{
             {"seed", "N", "The same seed gives the same programs on the same stack. By default a new one."},
             {"duration", "TIME",
              "Starts no program after this time; 1min by default, unless --count is given."},
             {"count", "N", "Stops after N programs."},
             {"max-failures", "N", "Stops after N failures; 10 by default."},
             {"out", "FOLDER", "Where each failure is saved as fuzz-SEED-NUMBER.scn; by default, here."},
             {"cold", "PERCENT",
              "The share of programs that get new communicators, and may split or close them; 2 by default."},
             {"expect", "VERDICT", "Runs programs that check gives this verdict; ok by default."},
             {"verbose,v", "", "Prints a line for every program."}} +
         run_flags() + report_flags();
}

Exit fuzz_command(const Arguments& arguments) {
  const RunOptions options = run_options(arguments);
  if (!options.own_ranks.empty())
    throw InputError("fuzz cannot join by NCCL_COMM_ID; use nccl-scenarios-mpi");
  const FuzzOptions fuzz{
      .seed = static_cast<std::uint64_t>(arguments.integer("seed", std::random_device()(), 0, INT64_MAX)),
      .duration = arguments.parsed("duration", parse_duration)
                      .value_or(arguments.has("count") ? Duration::max() : kDefaultDuration),
      .count = arguments.integer("count", INT64_MAX, 1, INT64_MAX),
      .max_failures = arguments.integer("max-failures", kDefaultFailures, 1, INT64_MAX),
      .verdict = arguments.choice<Verdict>("expect", "verdict").value_or(Verdict::ok),
      .cold_percent = static_cast<int>(arguments.integer("cold", kDefaultColdPercent, 0, 100)),
      .folder = arguments.text("out", ".")};
  Fuzzer fuzzer(fuzz);
  FuzzConsole console(fuzz.seed, arguments.has("verbose"));
  return run_cases({}, options, arguments, &console, &fuzzer);
}

const Registration kFuzz({"fuzz", "",
                          "Runs random programs that should complete, and saves any that does not.",
                          fuzz_command_flags, fuzz_command, "fuzz --count 20"});

}  // namespace
}  // namespace scn
