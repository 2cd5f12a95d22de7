#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "cli/selection.hpp"
#include "runtime/report/console.hpp"

namespace scn {
namespace {

// Sim's GPU memory is the host's, and it is for laptops.
constexpr std::uint64_t kSimSuiteMemory = 160U << 20U;
constexpr std::uint64_t kSimNamedMemory = 2ULL << 30U;

Flags run_command_flags() {
  return selection_flags() + run_flags() + report_flags() +
         Flags{{"dot", "FILE", "Writes the wait-for graph of each hang for Graphviz."},
               {"verbose,v", "", "Explains expected hangs too, however many cases there are."}};
}

Exit run_command(const Arguments& arguments) {
  RunOptions options = run_options(arguments);
  if (options.backend == BackendKind::sim && options.max_memory == 0) {
    options.max_memory = arguments.words.empty() ? kSimSuiteMemory : kSimNamedMemory;
  }
  ConsoleReporter console(arguments.has("verbose"));
  return run_cases(selected_cases(arguments), options, arguments, &console);
}

const Registration kRun({"run", "[NAME|GLOB|FILE...]",
                         "Runs scenarios under the watchdog; with no name, the default suite.",
                         run_command_flags, run_command});

}  // namespace
}  // namespace scn
