#pragma once

#include <string>
#include <vector>

#include "scenarios/model/facts.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

/// What holds the run up. The culprit may be a rank whose earlier mistake led to that.
enum class Cause : std::uint8_t {
  none,
  cycle,        ///< ranks wait for each other
  absent_rank,  ///< the chain of waits ends at a rank that never makes a call
  mismatch,     ///< calls that meet have different arguments
  race,         ///< a buffer or communicator is used without ordering
  refused,      ///< NCCL or CUDA must reject a call
  sharing,      ///< only because ranks share a GPU; no culprit
  platform,     ///< the calls match and the rules see no cause; no culprit
};
constexpr auto enum_names(Cause /*tag*/) {
  return spellings("none", "cycle", "absent-rank", "mismatch", "race", "refused", "sharing", "platform");
}

/// Who waits for whom, why, and the fix. Plain data, so that it outlives its program and fits in a report.
struct Diagnosis {
  Cause cause = Cause::none;
  std::vector<int> culprits;
  std::vector<int> suspects;  ///< the ranks that the evidence points at, but does not prove to be at fault
  std::vector<int> victims;
  std::vector<Position> positions;  ///< sorted by rank
  std::vector<Wait> waits;
  /// The answer in one line, then one wait to a line, then the rule behind them.
  /// The last line has no line end.
  std::string explanation;
  std::string fix;
  std::string see;    ///< the closest catalogue scenario
  std::string basis;  ///< the NCCL or CUDA document that the deciding rule rests on

  /// The culprits, or else the suspects.
  [[nodiscard]] const std::vector<int>& named() const { return culprits.empty() ? suspects : culprits; }
};

/// The diagnosis for a terminal of `width` columns: the answer, a table of positions, the waits and the fix.
/// Ranks that stand in the same place share rows, so the text stays about a screen long.
/// `paths` is a table that comes right after the answer. It replaces the positions if it `says_all`.
std::string format_diagnosis(const Diagnosis& diagnosis, std::size_t width = output_width(),
                             const std::string& paths = {}, bool says_all = false);

/// The wait-for graph for Graphviz.
std::string format_dot(const Diagnosis& diagnosis, const std::string& title);

}  // namespace scn
