#pragma once

#include <string>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// The request in which one thread makes the calls of every rank.
struct LockStep {
  /// One rank's steps from `first` to `last`: a whole group, or one step.
  struct Part {
    int rank = 0;
    StepIndex first = 0;
    StepIndex last = 0;
  };
  struct Round {
    enum class Kind : std::uint8_t {
      alone,     ///< one step that needs no other rank
      group,     ///< NCCL steps that match each other, all in one group
      together,  ///< every rank's barrier or warm_up
    };
    Kind kind = Kind::alone;
    std::vector<Part> parts;
  };

  std::vector<Round> rounds;
  std::string obstacle;  ///< why one thread cannot run the program; otherwise empty
};

LockStep plan_lock_step(const Program& program);

}  // namespace scn
