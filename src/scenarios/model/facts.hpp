#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scenarios/model/graph/rules.hpp"
#include "scenarios/program/program.hpp"

// What the model finds: who stands where, who waits for whom, and which calls are wrong. It blames nobody.
namespace scn {

inline const Step& step_at(const Program& program, Call call) {
  return program.steps_of(call.rank)[call.step];
}

/// Where one thread or stream of a rank stands: a row of a diagnosis's table.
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

  [[nodiscard]] Call call() const { return {rank, step}; }
  [[nodiscard]] bool is_in_call() const { return kind == Kind::host || kind == Kind::stream; }
};

constexpr auto enum_names(Position::Kind /*tag*/) {
  return spellings("host", "stream", "not-reached", "finished", "call");
}

/// An edge of the wait-for graph, between indexes into the positions.
struct Wait {
  std::size_t from = 0;
  std::size_t to = 0;
  std::string rule_name;  ///< for reports, which keep it when a later version has other rules
  bool certain = true;
  bool causal = false;           ///< on the cycle, or on the chain to the absent rank
  bool for_absent_call = false;  ///< the awaited call is one that the rank of `to` has not made
  Rule rule = Rule::program_order;
};

/// Calls that are wrong whether or not anything waits: a mismatch, a race, or a call that must be refused.
struct Finding {
  Rule rule;
  std::vector<Call> calls;    ///< for a mismatch, every side; otherwise the call at fault comes first
  std::string_view variable;  ///< for Rule::different_setting
};

/// A wait of one vertex for another.
struct WaitArc {
  std::size_t to;
  Rule rule;
  bool certain;
  Call awaited;                       ///< the step waited for, which may lie beyond `to`
  Rule behind = Rule::program_order;  ///< what keeps that step behind `to`
  Call waiter;                        ///< the step that waits, which may be any member of a group
};

/// The call that a thread is stuck in, the launch that a stream is stuck at, or what they wait for.
struct WaitVertex {
  enum class Kind : std::uint8_t {
    host,
    stream,
    absence,   ///< a rank lacks the call; it leads on to wherever that rank is stuck
    junction,  ///< several ranks wait for the same several others
  };
  Kind kind;
  Call call;  ///< for a stream that runs a group, the member that is stuck
  std::vector<WaitArc> arcs;
  std::size_t component = 0;
  bool is_end = false;  ///< on a cycle, or at a place that waits for nothing else
};

/// Where chains of waits end: a cycle, or one rank that waits for nothing.
struct WaitEnd {
  std::size_t first = 0;  ///< a vertex of it
  std::set<int> members;
  std::set<int> absent;           ///< the members that lack a call which is waited for
  std::set<int> in_barrier;       ///< the members that wait in a barrier
  std::set<int> blocked_by_peer;  ///< the members whose CUDA call waits for another rank of their process
  bool blocked_unasked = false;   ///< a CUDA call that is not meant to wait for NCCL does so

  /// A lone member that lacks a call is absent, whatever it waits for. So are some members of a cycle, but
  /// not all of them.
  [[nodiscard]] bool is_absence() const {
    return !absent.empty() && (absent != members || members.size() == 1);
  }
  [[nodiscard]] const std::set<int>& ranks() const { return absent.empty() ? members : absent; }
};

/// One wait between two positions, with any junctions between them taken out.
struct Hop {
  struct End {
    WaitVertex::Kind kind;
    Call call;
  };
  End from;
  End to;
  Rule rule;
  Rule behind;
  Call awaited;
  Call waiter;
};

/// A call that has all that it needs and does not end.
struct UnexplainedWait {
  Call call;
  std::vector<int> ranks;  ///< those that stand at that line; empty if no one call is to be pointed out
  bool on_shared_gpu = false;
};

/// At most one of `ends`, `findings` and `unexplained` is filled in. With none, nothing is wrong.
struct Facts {
  std::vector<Position> positions;  ///< sorted by rank
  std::vector<Wait> waits;
  std::vector<WaitVertex> vertices;
  std::vector<WaitEnd> ends;
  std::vector<Finding> findings;  ///< of one rule, or else all refusals
  /// If the first finding compares calls, those that agree with each other. The largest side is first.
  std::vector<std::vector<Call>> sides;
  std::optional<UnexplainedWait> unexplained;
  bool may_go_on = false;  ///< the job was seen alive, so a call that it lacks may yet come
};

/// The shortest way round the cycle. It is empty if the end is no cycle.
std::vector<Hop> cycle_of(const Facts& facts, const WaitEnd& end);

/// The shortest chain of waits for a call that one of these ranks lacks. It starts at another rank's thread,
/// if one waits for them.
std::vector<Hop> chain_to(const Facts& facts, const std::set<int>& absent);

/// The rule that explains these waits best.
Rule deciding_rule(const std::vector<Hop>& hops);

/// Whether the finding or the cycle exists only because ranks share a GPU.
bool is_due_to_sharing(const Facts& facts);

/// Whether a call that is waited for comes after the place where its rank is stuck.
bool lies_beyond(const Program& program, Call awaited, Call position);

/// How the call is issued, where the rule compares that: "in a group". Otherwise it is empty.
std::string manner_of(const Program& program, Call call, Rule rule);

}  // namespace scn
