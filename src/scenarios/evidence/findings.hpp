#pragma once

#include "scenarios/evidence/analysis.hpp"

namespace scn::evidence {

/// Completes an analysis that has its verdict: coverage, citations, advice, and the words for a verdict that
/// the model's own explanation does not cover. `job` still has all its calls.
void write_findings(const Job& job, Analysis& analysis);

}  // namespace scn::evidence
