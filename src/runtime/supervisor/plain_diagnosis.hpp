#pragma once

#include "runtime/worker/board.hpp"

// Hangs that the model cannot speak about. These say where each rank stands, and name no culprit.
namespace scn {

/// In the harness's own calls, before or after the scenario's steps.
Diagnosis diagnose_phase(const Program& program, const std::vector<RankProgress>& ranks, Phase phase);

/// The process of the `frozen` ranks is not running at all.
Diagnosis diagnose_frozen(const Program& program, const std::vector<RankProgress>& ranks,
                          const std::vector<int>& frozen);

/// The other ranks joined through NCCL_COMM_ID, and cannot be seen.
Diagnosis diagnose_own_ranks(const Program& program, const std::vector<RankProgress>& ranks,
                             const Prediction& prediction);

}  // namespace scn
