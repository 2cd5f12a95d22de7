#pragma once

#include "scenarios/blame/diagnosis.hpp"
#include "scenarios/model/model.hpp"

// Diagnoses a scenario. All of its calls are known, so no evidence is in doubt.
namespace scn {

/// What check() says of a program.
struct Prediction {
  Verdict verdict = Verdict::ok;
  Diagnosis diagnosis;  ///< for `error`, its positions are the calls that must be refused
};

/// The fix that a scenario's author gives, and the verdict that it is for.
struct AuthorsFix {
  Verdict verdict = Verdict::ok;
  std::string text;
};

/// What the rules say of every legal timing.
/// A hang that only a shared GPU can cause is `may-hang`, with Cause::sharing.
Prediction check(const Program& program, const Deployment& deployment = {}, const AuthorsFix& fix = {});

/// A run of a scenario.
struct ScenarioRun {
  const Program& program;
  const Deployment& deployment;
  std::string_view
      overload;              ///< why the ranks' work may not fit on the GPU that they share; empty if it does
  std::string_view own_fix;  ///< the author's, if there is one
  Cause own_fix_cures = Cause::none;
};

/// `facts` are what observe() found.
Diagnosis diagnose(const ScenarioRun& run, const Facts& facts);

// The model cannot speak of these three. They say where each rank stands, and name no culprit.

/// The `late` ranks are in the tool's own calls, before or after the scenario's steps.
Diagnosis diagnose_phase(const ScenarioRun& run, std::vector<Position> positions, Phase phase,
                         const std::vector<int>& late);
/// The process of the `frozen` ranks is not running at all.
Diagnosis diagnose_frozen(std::vector<Position> positions, const std::vector<int>& frozen);
/// The other ranks joined through NCCL_COMM_ID, and cannot be seen.
Diagnosis diagnose_own_ranks(const ScenarioRun& run, std::vector<Position> positions);

}  // namespace scn
