#include "runtime/report/console.hpp"
#include "runtime/report/formats.hpp"
#include "runtime/report/junit_writer.hpp"
#include "runtime/report/measures.hpp"

namespace scn {
namespace {

JunitCase junit_case_of(const Result& result) {
  const auto slash = result.name.find('/');
  const bool has_family = slash != std::string::npos && !result.name.starts_with('.');
  JunitCase entry{.group = has_family ? result.name.substr(0, slash) : "",
                  .name = result.name,
                  .seconds = result.seconds,
                  .log = result.log};
  if (result.status == Status::skip) {
    entry.kind = JunitCase::Kind::skipped;
    entry.message = result.reason;
    return entry;
  }
  if (result.status != Status::pass || result.hang || !result.faults.empty())
    entry.details = format_result(result, /*detailed=*/true);
  if (result.status == Status::observed) entry.details += kObservedNote;
  if (result.status == Status::fail) {
    entry.kind = JunitCase::Kind::failure;
    entry.type = result.outcome ? name_of(*result.outcome) : "fail";
    entry.message = result.reason.empty() ? describe_runs(result) : result.reason;
  }
  return entry;
}

/// CI would show a run that stopped early, ran nothing or left the node in a bad state as green; so it gets a
/// case with an error.
void add_run_error(const Report& report, JunitSuite& suite) {
  const auto add = [&](const char* type, const std::string& message) {
    suite.cases.push_back(
        {.name = "the run is complete", .kind = JunitCase::Kind::error, .type = type, .message = message});
  };
  if (report.partial) return add("partial", "partial report: " + report.stopped_because);
  if (!report.stopped_because.empty()) return add("alarm", report.stopped_because);
  if (count_ran(report) == 0) add("nothing-ran", "no case ran");
}

}  // namespace

std::string format_junit(const Report& report) {
  JunitSuite suite{.sim = is_sim(report),
                   .properties = stack_facts(report),
                   .output = format_header(report) + format_summary(report, {.verdict = true}),
                   .seconds = report.seconds,
                   .started = report.started,
                   .host = report.stack.host};
  for (const Result& result : report.results) suite.cases.push_back(junit_case_of(result));
  add_run_error(report, suite);
  return format_junit(suite);
}

}  // namespace scn
