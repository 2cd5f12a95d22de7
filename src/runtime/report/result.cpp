#include "runtime/report/result.hpp"

#include "scenarios/support/host.hpp"
#include "scenarios/support/units.hpp"
#include "scenarios/support/version.hpp"

namespace scn {

std::string log_and_messages(const Result& result) {
  std::string text = result.log;
  for (const Fault& fault : result.faults) text += '\n' + fault.message;
  return text;
}

void turn_into_skip(Result& result) {
  result.status = Status::skip;
  result.outcome.reset();
  result.runs.clear();
  result.intermittent = false;
  result.hang.reset();
}

Report new_report() {
  return {.tool_version = std::string(tool_version()),
          .started = format_utc(std::chrono::system_clock::now().time_since_epoch()),
          .job = job_id(),
          .job_nodes = job_nodes(),
          .verified_collectives = std::vector<std::string>()};
}

}  // namespace scn
