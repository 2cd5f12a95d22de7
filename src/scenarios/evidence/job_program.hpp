#pragma once

#include "scenarios/evidence/job.hpp"
#include "scenarios/model/model.hpp"

namespace scn::evidence {

struct ProgramShape {
  /// Each rank's calls share a stream. Frameworks chain their streams with events that no evidence shows.
  bool one_stream = false;
  /// Begins with warm_up, since the calls that connected the ranks may have been dropped.
  bool warm = true;
  /// Every wait that may happen does: a send holds its stream until the receive has started.
  bool unbuffered = false;
};

/// A job's calls as a program, and the way back from a step to its call.
struct JobProgram {
  static constexpr std::size_t kNoCall = static_cast<std::size_t>(-1);

  Program program;
  std::vector<std::vector<std::size_t>> calls;  ///< by rank, then step; a group_end has its first call's

  [[nodiscard]] std::size_t call_at(int rank, StepIndex step) const;
};

JobProgram to_program(const Job& job, ProgramShape shape);

}  // namespace scn::evidence
