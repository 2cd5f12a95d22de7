#pragma once

#include "runtime/report/result.hpp"
#include "scenarios/language/scenario.hpp"

// The check that every collective, and send and recv, give right results on every GPU.
namespace scn {

/// The names of those calls, less the ones that this version of the library lacks.
std::vector<std::string> collectives_of(BackendKind backend, int version, int ranks);

/// A case that makes each of the `calls`. Every rank takes a turn as the root. Above 64 ranks, only the
/// first and the last do.
Case collectives_case(const std::vector<std::string>& calls, int ranks);

/// "wrong data from all_to_all on GPU 2".
std::string describe_wrong_data(const Result& failure, const Report& report);

}  // namespace scn
