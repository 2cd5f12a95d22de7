#pragma once

#include "scenarios/evidence/analysis.hpp"

namespace scn::evidence {

/// For a terminal: the verdict, the diagnosis, where the evidence shows it, and the coverage.
std::string format_analysis(const Analysis& analysis);

}  // namespace scn::evidence
