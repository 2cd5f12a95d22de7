#pragma once

#include <optional>

#include "scenarios/model/analysis.hpp"
#include "scenarios/model/outlook.hpp"

namespace scn {

/// A deadlock that needs one thread to get ahead of another: `held` is launched first and cannot end until
/// `call` has returned, and `call` then waits for it.
struct Hazard {
  Call call;
  Call held;
  Rule rule;
};

/// Whether find_hazard has anything to look at.
bool may_have_hazards(const Analysis& analysis);

/// `outlook` counts all waits, has nothing stuck and has kept its order. Hazards that ranks on separate GPUs
/// have too come first. Rule::too_large, with no `held`, means that the search gave up.
std::optional<Hazard> find_hazard(const Analysis& analysis, const Outlook& outlook);

}  // namespace scn
