#pragma once

#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"

// The check that every collective, and send and recv, give right results on every GPU.
namespace scn {

/// The names of those calls, less the ones that this version of the library lacks.
std::vector<std::string> collectives_of(BackendKind backend, int version, int ranks);

/// Makes each of the `calls` once. A call with a root is made with every rank as that, in a job of up to 64
/// ranks.
Case collectives_case(const std::vector<std::string>& calls, int ranks);

/// "wrong data from all_to_all on GPU 2".
std::string describe_wrong_data(const Result& failure, const Report& report);

}  // namespace scn
