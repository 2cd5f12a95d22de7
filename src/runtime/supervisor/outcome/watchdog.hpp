#pragma once

#include "runtime/report/result.hpp"
#include "runtime/supervisor/pool/protocol.hpp"
#include "runtime/worker/progress_table.hpp"
#include "scenarios/blame/scenario.hpp"

namespace scn {

/// How long a run may show no progress before it counts as hung.
struct Deadlines {
  Duration timeout{};          ///< without progress, in any phase
  Duration connecting{};       ///< the same for set-up, init and warm_up
  Duration connecting_step{};  ///< the same for a step that may create a communicator or connect one
  Duration starting{};         ///< for a worker to open its GPUs
  Duration per_byte{};         ///< more, for each byte that is being moved
  bool hang_expected = false;
};

/// A hang, as the watchdog found it.
struct Stall {
  Hang hang;
  bool settled = false;  ///< as in ObservedFacts
  bool doomed = false;   ///< likewise
  bool frozen = false;   ///< a whole worker was not running, which no scenario excuses
};

/// Decides from the positions of the ranks, and the time, when a run has hung.
class Watchdog {
 public:
  Watchdog(const ScenarioRun& run, const Deadlines& deadlines);

  /// `elapsed` is the time since the last look. The snapshot's ranks must be sorted.
  std::optional<Stall> look(const ProgressSnapshot& snapshot, Duration elapsed);

 private:
  bool note_progress(const ProgressSnapshot& snapshot, Duration step);
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] bool all_in_warm_up() const;
  [[nodiscard]] bool may_be_connecting() const;
  /// Whether some thread is in a call for which `holds` is true.
  [[nodiscard]] bool any_call(bool (*holds)(const Program&, int rank, StepIndex call)) const;
  [[nodiscard]] std::vector<int> frozen_ranks(Duration for_at_least) const;
  [[nodiscard]] Duration allowance() const;
  [[nodiscard]] Stall stall(bool early) const;

  const ScenarioRun run_;
  const Program& program_ = run_.program;
  Deadlines deadlines_;

  std::vector<RankProgress> ranks_;
  std::vector<Duration> silent_;  ///< since each of those ranks' heartbeat rose
  bool starting_ = true;
  Duration quiet_{};        ///< since the last progress, less the time that the watchdog itself did not run
  Duration real_quiet_{};   ///< with that time
  Duration undisturbed_{};  ///< of the quiet time, that since a worker last died
  Duration calm_{};         ///< of the quiet time, that since a worker last died or started
  Duration beside_standby_{};  ///< of the quiet time, that in which a standby was starting
  std::optional<ObservedFacts> live_;
  std::optional<Duration> allowance_;
  bool in_slow_call_ = false;
  Duration limit_{};  ///< the deadline that applies, worked out with the allowance
};

/// Where each rank stands, for a hang that the model cannot speak of.
std::vector<Position> positions_of(const Program& program, const std::vector<RankProgress>& ranks);

/// The ranks that the others wait for at the end of a phase.
std::vector<int> stragglers(const std::vector<RankProgress>& ranks);

}  // namespace scn
