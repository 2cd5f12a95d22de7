#pragma once

#include "runtime/backend/traits.hpp"
#include "runtime/supervisor/outcome/attempt.hpp"

namespace scn {

struct Judgement {
  Status status = Status::pass;
  std::string reason;
  Obstacle obstacle = Obstacle::none;
};

/// What a run with an outcome means for the suite. `sees_all` is false if other ranks ran out of sight.
Judgement judge(const Program& program, Verdict expect, const Prediction& prediction, const Attempt& attempt,
                bool sees_all = true);

/// The outcome of a run that ended with these faults and no hang.
Outcome outcome_of(const Program& program, const std::vector<RankFault>& faults);

/// For a report: with the user's lines, and at most a screenful.
std::vector<Fault> faults_of(const Program& program, const Attempt& attempt);

/// On another backend, a fault that rests on a rule of NCCL's or CUDA's own is `undefined`.
/// Such a case is only observed.
Verdict expectation_on(const BackendTraits& backend, Verdict expect, const Prediction& prediction);

}  // namespace scn
