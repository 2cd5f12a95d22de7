#pragma once

#include "scenarios/evidence/analysis.hpp"

namespace scn::evidence {

/// A small scenario with the fault that the analysis found, or else with the job's last calls. It expects
/// what `check` predicts. Throws InputError if the evidence holds no call to write.
std::string emit_scenario(const Analysis& analysis);

}  // namespace scn::evidence
