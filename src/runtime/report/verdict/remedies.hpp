#pragma once

#include "runtime/report/result.hpp"

namespace scn {

/// What the user can do about an obstacle that the run met. Empty if the obstacle's reason says it all.
std::string remedy_for(Obstacle obstacle, const Report& report);

}  // namespace scn
