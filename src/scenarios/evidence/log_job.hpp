#pragma once

#include "scenarios/evidence/log_reader.hpp"

namespace scn::evidence {

/// A job for each run in the logs, in order of appearance. Logs that do not tell which rank made a call give
/// one job with no ranks, and a note that says why.
std::vector<Job> jobs_from_logs(Logs logs);

}  // namespace scn::evidence
