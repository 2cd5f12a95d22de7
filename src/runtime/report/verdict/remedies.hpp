#pragma once

#include "runtime/report/result.hpp"

namespace scn {

/// What the user can do about an obstacle that the report's run met. Empty if there is nothing to add to its
/// reason.
std::string remedy_for(Obstacle obstacle, const Report& report);

}  // namespace scn
