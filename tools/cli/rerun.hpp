#pragma once

#include "cli/command.hpp"
#include "runtime/report/result.hpp"

namespace scn {

/// The flags that a report keeps, so that a rerun can repeat them.
FlagValues flags_to_keep(const Arguments& arguments);

/// The arguments of a run of the report's failed cases. Flags that the user gave replace those of the report.
/// If only checks of the platform failed, there are no words.
Arguments rerun_arguments(Arguments arguments, const Report& report);

}  // namespace scn
