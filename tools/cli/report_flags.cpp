#include "cli/report_flags.hpp"

#include "runtime/report/formats.hpp"
#include "runtime/report/measures.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::string format_graphs(const Report& report) {
  std::string graphs;
  for (const Result& result : report.results) {
    if (result.hang) graphs += format_dot(result.hang->diagnosis, result.name);
  }
  return graphs.empty() ? "digraph no_hang {}\n" : graphs;
}

}  // namespace

std::string format_as(std::string_view flag, const Report& report) {
  if (flag == "junit") return format_junit(report);
  if (flag == "dot") return format_graphs(report);
  return flag == "html" ? format_html(report) : format_json(report);
}

Exit exit_code_of(const Report& report) {
  if (count_status(report, Status::fail) != 0 || report.partial || !report.stopped_because.empty())
    return Exit::found_fault;
  return count_ran(report) == 0 ? Exit::nothing_ran : Exit::ok;
}

Flags report_flags() {
  return {{"json", "FILE",
           "Writes the report as JSON; - is standard output. In a report's path, %h is the node, %j the job "
           "and %p the process."},
          {"junit", "FILE", "Writes the report as JUnit XML."},
          {"html", "FILE", "Writes the report as one self-contained page."}};
}

Flags run_output_flags() {
  return {{"dot", "FILE", "Writes the wait-for graph of each hang for Graphviz."},
          {"verbose,v", "", "Gives every case a line, and explains expected hangs too."},
          {"quiet,q", "", "Shows only the failures and the verdict, as a long run does on a terminal."}};
}

ConsoleOptions console_options(const Arguments& arguments) {
  if (arguments.has("verbose") && arguments.has("quiet"))
    throw InputError("give --verbose or --quiet, not both");
  return {.verbose = arguments.has("verbose"), .quiet = arguments.has("quiet"), .verdict = true};
}

void ReportFiles::suite_started(const Report& report, std::size_t cases) {
  so_far_ = report;
  so_far_.partial = true;
  cases_ = cases;
  started_ = Clock::now();
  save_progress();
}

void ReportFiles::case_ended(const Result& result) {
  if (files_.files().empty()) return;
  so_far_.results.push_back(result);
  // Saving after each of thousands of cases would take quadratic time, so it gets a share of the run.
  if (time_saving_ < std::chrono::milliseconds(250) + (Clock::now() - started_) / 100) save_progress();
}

void ReportFiles::suite_ended(const Report& report) {
  so_far_ = {};
  files_.write([&](std::string_view flag) { return format_as(flag, report); });
}

void ReportFiles::save_progress() {
  const auto began = Clock::now();
  so_far_.seconds = Seconds(began - started_).count();
  so_far_.stopped_because =
      strformat("saved after {} {}; the run was still going, or was killed", so_far_.results.size(),
                cases_ == 0 ? "cases" : "of " + counted(cases_, "case"));
  files_.save_progress([&](std::string_view flag) { return format_as(flag, so_far_); });
  time_saving_ += Clock::now() - began;
}

}  // namespace scn
