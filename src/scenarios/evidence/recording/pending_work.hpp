#pragma once

#include "scenarios/evidence/recording/recorded_run.hpp"

namespace scn::recording {

/// The calls of one rank that its GPU has not finished, and the finished ones that other ranks' calls meet.
struct PendingWork {
  /// A communicator of the rank's on which some member has unfinished one-sided calls.
  struct Signalling {
    int comm = 0;                  ///< an index into RankMap::comms
    int rank = 0;                  ///< in that communicator
    std::uint16_t stream = kNone;  ///< of the rank's own such calls
    bool have_met = false;         ///< no member's first one-sided call waits for another's
  };

  /// Transfers that the rank has finished and some partner has not. They keep the ranks' turns in step.
  /// One that the recording no longer holds is a copy of its partner's, with 0 as its caller.
  std::vector<Record> finished;
  /// Its unfinished transfers, and the calls that order other work behind them, in the order made. A
  /// transfer's `name` is that of the last kernel that it is queued behind.
  std::vector<Record> pending;
  std::vector<Signalling> signalling;
  std::optional<Doubt> gap;  ///< why the recording may lack a call of the rank's
  /// Whether `pending` and the rank's threads can be trusted to stand still.
  bool at_rest = false;

  void note_gap(Doubt::Kind kind) {
    if (!gap) gap = {kind};
  }
};

/// By rank. With `connecting`, each pair that has exchanged a message before gets one in `finished`, so that
/// the model can tell it from a pair that must still connect.
std::vector<PendingWork> find_pending_work(const RecordedRun& run, bool connecting);

}  // namespace scn::recording
