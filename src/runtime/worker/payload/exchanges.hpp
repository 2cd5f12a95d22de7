#pragma once

#include <limits>
#include <vector>

#include "scenarios/program/matching.hpp"

namespace scn::payload {

/// The step that owns a step's buffers: itself, or the captured original of a replay.
inline StepIndex owner_of(const Step& step, StepIndex index) { return step.replayed ? step.input : index; }

/// The step whose output this one reads, or kNoStep if its input is fresh.
inline StepIndex producer_of(const Step& step) { return step.replayed ? kNoStep : step.input; }

/// Which transfers exchange data if the program runs to its end. The calls that meet form a match. They may
/// disagree, and some may be missing; this class does not judge that.
class Exchanges {
 public:
  /// Matches whose inputs must agree, because replays of one captured step take part in them all.
  struct Family {
    std::uint32_t id = 0;
    std::uint16_t payload = 0;
    bool verified = false;  ///< one rank's check needs real inputs from all, whatever they ask for
  };

  explicit Exchanges(const Program& program);

  /// The step of `member` (a rank of the step's communicator) whose input this step gets, or kNoStep.
  [[nodiscard]] StepIndex source(int rank, StepIndex step, int member) const;
  [[nodiscard]] Family family(int rank, StepIndex step) const;
  /// Some rank may abort it midway, and an aborted kernel passes on whatever its buffers hold.
  [[nodiscard]] bool aborted(int rank, StepIndex step) const;
  /// A kernel may be given a peer's buffer that is smaller than its own.
  [[nodiscard]] bool may_overrun() const { return may_overrun_; }

 private:
  using MatchId = std::uint32_t;
  static constexpr MatchId kNoMatch = std::numeric_limits<MatchId>::max();
  struct Match {
    int missing = 0;  ///< ranks that should take part and make no call
    const Step* first = nullptr;
    Family family;  ///< `id` leads towards the family's first match, which holds the rest
    bool aborted = false;
  };
  void add_call(int rank, StepIndex index, Sequence sequence);
  MatchId root(MatchId match);
  void join_families(MatchId one, MatchId other);
  void mark_aborted(int rank, StepIndex abort);
  [[nodiscard]] MatchId match_of(int rank, StepIndex step) const { return match_of_[rank][step]; }

  const Program& program_;
  Matching matching_;
  std::vector<std::vector<MatchId>> match_of_;
  std::vector<Match> matches_;

  bool may_overrun_ = false;
};

}  // namespace scn::payload
