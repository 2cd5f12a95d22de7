#pragma once

#include "runtime/report/result.hpp"
#include "runtime/supervisor/pool/protocol.hpp"
#include "runtime/worker/progress_table.hpp"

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
  bool settled = false;  ///< as in LiveDiagnosis
  bool doomed = false;   ///< likewise
  bool frozen = false;   ///< a whole worker was not running, which no scenario excuses
};

/// Decides from the positions of the ranks, and the time, when a run has hung.
class Watchdog {
 public:
  Watchdog(const Program& program, const Deployment& deployment, const Deadlines& deadlines);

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

  const Program& program_;
  const Deployment& deployment_;
  Deadlines deadlines_;

  std::vector<RankProgress> ranks_;
  std::vector<Duration> silent_;  ///< since each of those ranks' heartbeat rose
  bool starting_ = true;
  Duration quiet_{};        ///< since the last progress, less the time that the watchdog itself did not run
  Duration real_quiet_{};   ///< with that time
  Duration undisturbed_{};  ///< of the quiet time, that since a worker last died
  Duration calm_{};         ///< of the quiet time, that since a worker last died or started
  Duration beside_standby_{};  ///< of the quiet time, that in which a standby was starting
  std::optional<LiveDiagnosis> live_;
  std::optional<Duration> allowance_;
  bool in_slow_call_ = false;
  Duration limit_{};  ///< the deadline that applies, worked out with the allowance
};

// Hangs that the model cannot speak about. These say where each rank stands, and name no culprit.

/// In the harness's own calls, before or after the scenario's steps.
Diagnosis diagnose_phase(const Program& program, const std::vector<RankProgress>& ranks, Phase phase);

/// The process of the `frozen` ranks is not running at all.
Diagnosis diagnose_frozen(const Program& program, const std::vector<RankProgress>& ranks,
                          const std::vector<int>& frozen);

/// The other ranks joined through NCCL_COMM_ID, and cannot be seen.
Diagnosis diagnose_own_ranks(const Program& program, const std::vector<RankProgress>& ranks,
                             const Prediction& prediction);

}  // namespace scn
