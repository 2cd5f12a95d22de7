#include "cli/report_flags.hpp"
#include "runtime/report/console_reporter.hpp"
#include "runtime/report/fleet/fleet.hpp"
#include "runtime/report/json_read.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

Flags report_command_flags() {
  return report_flags() +
         Flags{{"drain-list", "FILE",
                "Writes the node's name, a tab and the reason, if its verdict is FAILED."}} +
         run_output_flags();
}

Exit report_command(const Arguments& arguments) {
  if (arguments.words.size() != 1 || is_folder(arguments.words.front()))
    throw InputError("report takes one file that `run --json` wrote; `analyze` reads a job's recordings");
  ConsoleReporter console(console_options(arguments));
  const OutputFiles outputs(arguments, {"json", "junit", "html", "dot", "drain-list"});
  outputs.protect_reports();
  OutputFiles(arguments, {"drain-list"}).empty_earlier();
  const Report report = read_report(arguments.words.front());
  outputs.write([&](std::string_view flag) {
    return flag == "drain-list" ? format_drain_list(report) : format_as(flag, report);
  });
  if (!outputs.owns_standard_output()) {
    console.suite_started(report, report.results.size());
    for (const Result& result : report.results) console.case_ended(result);
    console.suite_ended(report);
  }
  return exit_code_of(report);
}

const Registration kReport({"report", "REPORT.json",
                            "Shows a saved report again, or writes it as HTML or JUnit XML.",
                            report_command_flags, report_command, "report node.json --html node.html"});

}  // namespace
}  // namespace scn
