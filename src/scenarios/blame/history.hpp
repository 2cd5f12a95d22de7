#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "scenarios/model/facts.hpp"

namespace scn {

/// A call that meets calls of other ranks.
struct PastCall {
  Step step;               ///< Step::line is an index into History::sites
  std::uint64_t turn = 0;  ///< how many calls of its Sequence came before it, in the whole run
  bool joined = false;     ///< it is in one group with the call before it
};

/// One rank's latest calls, finished or not, in the order made. It has no gaps, but it may be empty.
struct RankHistory {
  std::vector<PastCall> calls;
  std::size_t still_to_come =
      0;                   ///< so many of the last calls lie beyond the place where a scenario is stuck
  bool ends_here = false;  ///< the rank makes no later call, as only a scenario can show
};

/// How the ranks got to where they stand. Its communicators are those of the program that is judged.
struct History {
  std::vector<RankHistory> ranks;
  /// The places in the job's code that make calls: "line 6" or "train.py:49". A place may lack a name.
  std::vector<std::string> sites{""};
};

/// How many calls each rank's history should keep, so that a wide job fits in memory.
inline std::size_t history_length(std::size_t ranks) {
  return std::clamp<std::size_t>(1'000'000 / std::max<std::size_t>(ranks, 1), 32, 4096);
}

/// The calls of a scenario, around the positions that the facts give.
History history_of(const Program& scenario, const Facts& facts);

}  // namespace scn
