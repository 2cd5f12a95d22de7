#pragma once

#include <set>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// One part of a warm_up: transfers that ranks issue together and then wait for.
/// They use scratch buffers, and always match.
struct WarmUpRound {
  CommId comm = kWorld;
  std::vector<Step> collectives;  ///< for every member; several make a group
  /// With no collectives: each of these ranks of `comm` sends one element to the rank `distance` after it.
  std::set<int> senders;
  int distance = 0;

  /// What a world rank issues, in one group. Empty if it takes no part.
  [[nodiscard]] std::vector<Step> steps_of(const Program& program, int rank) const;
};

/// For each warm_up in turn: every distinct collective, group of collectives and pair of peers that any rank
/// uses before its next warm_up, on communicators that are open on all their members.
std::vector<std::vector<WarmUpRound>> plan_warm_ups(const Program& program);

/// The size of the scratch input, and of the scratch output, that the rank needs.
std::uint64_t scratch_bytes(const Program& program, const std::vector<std::vector<WarmUpRound>>& plan,
                            int rank);

/// By step: whether a warm_up has connected the step's communicator by then.
std::vector<bool> warm_steps(const Program& program, int rank);

}  // namespace scn
