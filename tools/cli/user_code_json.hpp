#pragma once

#include "runtime/report/json.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn {

/// Adds `paths`, `stacks`, `recent_calls`, and the `sites` and `sources` that they refer to.
void add_user_code(Json& document, const evidence::JobDiagnosis& analysis);

}  // namespace scn
