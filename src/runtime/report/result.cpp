#include "runtime/report/result.hpp"

#include <iomanip>

#include "scenarios/support/host.hpp"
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
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  return {.tool_version = std::string(tool_version()),
          .started = (std::ostringstream() << std::put_time(gmtime_r(&now, &utc), "%FT%TZ")).str(),
          .job = job_id(),
          .job_nodes = job_nodes(),
          .verified_collectives = std::vector<std::string>()};
}

}  // namespace scn
