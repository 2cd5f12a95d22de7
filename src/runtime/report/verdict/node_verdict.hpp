#pragma once

#include <string>
#include <vector>

#include "runtime/report/result.hpp"

namespace scn {

/// A run of no more cases than this does not check the platform first, and cannot pass a node.
inline constexpr std::size_t kTooFewCasesToJudge = 4;

enum class Health : std::uint8_t { passed, failed, undecided };
constexpr auto enum_names(Health /*tag*/) { return spellings("passed", "failed", "undecided"); }

/// What a run says about the node that it ran on, in sentences. docs/nodes.md gives the rules.
struct NodeVerdict {
  Health state = Health::undecided;
  std::string headline;
  std::vector<std::string> findings;  ///< what the failures have in common
  std::vector<std::string> covered;
  std::vector<std::string> not_covered;
  std::vector<std::string> next;
  std::string doubt;  ///< why it is undecided, unless the run was only too short
};

NodeVerdict verdict_on(const Report& report);

}  // namespace scn
