#pragma once

#include <functional>
#include <set>
#include <vector>

#include "scenarios/program/program.hpp"

// The changes that shrinking tries. Their results are fit for print_scenario(), but are not linked, and may
// be illegal: reading the printed file back finds that out.
namespace scn {

struct StepAt {
  int rank = 0;
  StepIndex index = 0;
  bool operator<(const StepAt& other) const {
    return std::pair(rank, index) < std::pair(other.rank, other.index);
  }
};

/// Steps that make sense only together, such as one collective on all members or a send with its receive.
using StepSet = std::vector<StepAt>;

/// In program order. Unless `across_ranks`, each set keeps to one rank.
std::vector<StepSet> removable_sets(const Program& program, bool across_ranks);

Program without_steps(const Program& program, const std::set<StepAt>& removed);

/// With `bypass`, a transfer with a removed rank goes on to that rank's own peer, so that a ring closes
/// again. Otherwise it is dropped.
Program without_ranks(const Program& program, const std::set<int>& removed, bool bypass);

/// Each makes one thing plainer or smaller, and may be worth repeating.
std::vector<std::function<void(Program&)>> simplifications(const Program& program);

}  // namespace scn
