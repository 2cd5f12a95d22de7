#pragma once

#include "scenarios/evidence/recording/places.hpp"
#include "scenarios/evidence/recording/roster.hpp"
#include "scenarios/evidence/trace.hpp"

namespace scn::recording {

/// A call that a trace shows.
struct ShownCall {
  int process = 0;
  Record record;
  const Thread* thread = nullptr;       ///< if that thread is in the call
  std::uint16_t kernel_before = kNone;  ///< the name of the last kernel that a transfer is queued behind
};

/// The recordings of one run, and the words for its calls and ranks. A Trace's closures share one.
class RecordedRun {
 public:
  RecordedRun(std::vector<Recording> run, Symbolizer symbolizer);

  [[nodiscard]] const Recording& recording_of(int rank) const {
    return recordings[roster.ranks[rank].process];
  }

  /// Returns the call's Step::line.
  std::uint32_t add_call(const ShownCall& call);

  [[nodiscard]] std::string call_text(std::uint32_t line) const;
  [[nodiscard]] evidence::Citation cite(int rank, std::uint32_t line) const;
  [[nodiscard]] std::string work_before(std::uint32_t line) const;
  /// For a rank that is in no call: "in its own code".
  [[nodiscard]] std::string end_text(int rank) const;
  [[nodiscard]] std::string activity(int rank) const;

  /// Where a rank's thread that calls NCCL stands. The numbers are for call_text(), and 0 if there is no
  /// call.
  struct Whereabouts {
    std::uint32_t in_call = 0;  ///< if the thread serves several ranks, the call may be another's
    std::uint32_t last_nccl = 0;
    bool in_group = false;
    bool left = false;  ///< it ended while others went on waiting
  };

  const std::vector<Recording> recordings;
  const Roster roster;
  std::vector<Whereabouts> whereabouts;   ///< by rank
  std::map<int, std::string> comm_names;  ///< for the communicators that their members do not tell apart

 private:
  [[nodiscard]] std::string name_call(const ShownCall& call) const;
  [[nodiscard]] Place place(const ShownCall& call) const;

  Symbolizer symbolizer_;
  std::vector<ShownCall> calls_ = std::vector<ShownCall>(1);
  mutable std::map<int, std::string> members_named_;  ///< by communicator; thousands of rows may name one
};

/// The step for a call. A call that the language lacks has the step that waits as it does, or else `sleep`.
Op op_of(CallKind kind);

/// A step with the arguments of a transfer, but no communicator or stream.
Step transfer_of(const Record& record);

}  // namespace scn::recording
