#pragma once

#include "scenarios/program/program.hpp"

namespace scn {

/// The ranks of its parent that a comm_shrink leaves out.
inline std::vector<int> excluded_by(const Program& program, const Step& shrink) {
  const Comm& parent = program.comms[shrink.comm];
  std::vector<int> excluded;
  for (int local = 0; local < parent.size(); ++local) {
    if (program.comms[shrink.object].local_rank(parent.member(local)) < 0) excluded.push_back(local);
  }
  return excluded;
}

}  // namespace scn
