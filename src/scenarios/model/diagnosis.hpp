#pragma once

#include <string>
#include <vector>

#include "scenarios/program/step.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

enum class Cause : std::uint8_t {
  none,
  cycle,        ///< the culprits wait for each other
  absent_rank,  ///< the culprit, at the end of the chain of waits, never makes a call
  mismatch,     ///< the culprits' arguments differ from the majority's
  race,         ///< a buffer or communicator is used without ordering
  refused,      ///< NCCL or CUDA must reject a call
  sharing,      ///< only because ranks share a GPU; no culprit
  platform,     ///< the calls match and the rules see no cause; no culprit
};
constexpr auto enum_names(Cause /*tag*/) {
  return spellings("none", "cycle", "absent-rank", "mismatch", "race", "refused", "sharing", "platform");
}

/// Where one thread or stream of a rank stands: a row of the diagnosis's table.
struct Position {
  enum class Kind : std::uint8_t {
    host,         ///< a thread inside a call
    stream,       ///< a stream's first unfinished operation
    not_reached,  ///< a later call that another rank waits for
    finished,     ///< a thread with no steps left
    call,         ///< a call in a mismatch, race or refusal
  };
  int rank = 0;
  Kind kind = Kind::host;
  std::string lane;  ///< "host", a helper thread's name or a stream's name
  StepIndex step = kNoStep;
  std::uint32_t line = 0;  ///< 0 where no line applies: at the end of the steps, or in set-up
  std::string text;        ///< the user's line
  /// Where thousands of ranks wait for the same thousands, only the first few list them all.
  std::vector<int> waits_for;
};
constexpr auto enum_names(Position::Kind /*tag*/) {
  return spellings("host", "stream", "not-reached", "finished", "call");
}

/// An edge of the wait-for graph, between indexes into Diagnosis::positions.
struct Wait {
  std::size_t from = 0;
  std::size_t to = 0;
  std::string rule;
  bool certain = true;
  bool causal = false;           ///< on the cycle, or on the chain to the absent rank
  bool for_absent_call = false;  ///< the awaited call is one that the rank of `to` has not made
};

/// Who waits for whom, why, and the fix. Plain data, so that it outlives its program and fits in a report.
struct Diagnosis {
  Cause cause = Cause::none;
  std::vector<int> culprits;
  std::vector<int> victims;
  /// The ranks that are in a call which most members of its communicator never make. In a scenario they are
  /// the culprits. In evidence the culprits stay the many, and the verdict decides.
  std::vector<int> lone_callers;
  std::vector<Position> positions;  ///< sorted by rank
  std::vector<Wait> waits;
  /// The answer in one line; then one wait to a line; then the rule behind them. Lines end with "\n", but the
  /// last.
  std::string explanation;
  std::string fix;
  std::string see;    ///< the closest catalogue scenario
  std::string basis;  ///< the NCCL or CUDA document that the deciding rule rests on
};

/// The diagnosis for a terminal of `width` columns: the answer, a table of positions, the waits and the fix.
/// Ranks that stand in the same place share rows, so the text stays about a screen long.
std::string format_diagnosis(const Diagnosis& diagnosis, std::size_t width = output_width());

/// The wait-for graph for Graphviz.
std::string format_dot(const Diagnosis& diagnosis, const std::string& title);

}  // namespace scn
