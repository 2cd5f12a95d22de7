#pragma once

#include "runtime/supervisor/outcome/watchdog.hpp"
#include "runtime/supervisor/placement/placement.hpp"

namespace scn {

/// Turns a hang that the rules cannot explain into one that sharing may have caused, if the ranks on one GPU
/// are known to get in each other's way there.
void excuse_sharing(const Program& program, const Placement& placement, Stall& stall);

}  // namespace scn
