#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "scenarios/frames/frame.hpp"
#include "scenarios/model/facts.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

/// An index into History::sites.
using SiteId = std::uint32_t;
inline constexpr SiteId kNoSite = 0;

/// A place in the job's code, with the calls that lead to it. Any part may be empty.
struct Site {
  std::string place;   ///< "line 6" or "train.py:49"
  std::string action;  ///< in the user's words: "backward"
  CallStack stack;
  SiteId captured_at = kNoSite;  ///< for the replay of a graph

  /// "backward at train.py:49". `call` stands in for the action if there is none.
  [[nodiscard]] std::string name(std::string_view call = {}) const;
  /// Whether both stand at one line of the user's and in one call there, as under a Trainer.
  [[nodiscard]] bool looks_like(const Site& other) const;
  /// The name, and what tells this site from another that looks like it: "train at run.py:9, in
  /// trainer.py:80".
  [[nodiscard]] std::string name_beside(const Site& other, std::string_view call) const;
  /// "/src/train.py:49, in step"
  [[nodiscard]] std::string describe() const;
};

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

/// The outermost frame in which `stack` differs from `other`, with the user's frames preferred. It is null if
/// the stacks are alike, or if `other` only has more.
const Frame* differing_frame(const CallStack& stack, const CallStack& other);

/// How the ranks got to where they stand. Its communicators are those of the program that is judged.
struct History {
  std::vector<RankHistory> ranks;
  std::vector<Site> sites = std::vector<Site>(1);  ///< of calls, and of the threads that were seen

  [[nodiscard]] bool has_lines() const {
    return std::ranges::any_of(sites, [](const Site& site) { return !site.place.empty(); });
  }
  [[nodiscard]] bool has_python_lines() const {
    return std::ranges::any_of(sites, [](const Site& site) { return contains(site.place, ".py:"); });
  }
};

/// How many calls each rank's history should keep, so that a wide job fits in memory.
inline std::size_t history_length(std::size_t ranks) {
  return std::clamp<std::size_t>(1'000'000 / std::max<std::size_t>(ranks, 1), 32, 4096);
}

/// The calls of a scenario, around the positions that the facts give.
History history_of(const Program& scenario, const Facts& facts);

}  // namespace scn
