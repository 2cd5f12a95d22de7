#pragma once

#include <array>
#include <optional>

#include "runtime/backend/backend.hpp"
#include "runtime/worker/wire.hpp"
#include "scenarios/model/model.hpp"

namespace scn {

/// Each kind of barrier counts its own arrivals, so that a `barrier` step never meets a phase's.
/// For `barrier_of_some`, the count is the number of the rank's steps up to its latest such barrier.
enum class BarrierKind : std::uint8_t { phase, barrier, warm_up, barrier_of_some };
inline constexpr std::size_t kBarrierKinds = 4;
using Arrivals = std::array<std::uint32_t, kBarrierKinds>;

/// One rank's row of the progress table.
struct RankProgress {
  int rank = 0;
  Phase phase = Phase::set_up;
  Arrivals arrivals{};
  std::uint32_t ticks = 0;  ///< progress that no position shows
  /// Rises while the worker's monitor runs, whatever the rank does. Marks are stale if it stands still.
  std::uint32_t heartbeat = 0;
  std::vector<ThreadProgress> threads;
};
SCN_WIRE_FIELDS(ThreadProgress, state, step, finished_below)
SCN_WIRE_FIELDS(RankProgress, rank, phase, arrivals, ticks, heartbeat, threads)

/// The dimensions of a progress table, which its supervisor and its workers must agree on.
struct TableShape {
  std::size_t ranks = 0;
  std::size_t threads = 0;
  std::size_t streams = 0;
  std::size_t ids = 0;  ///< rows for unique ids: kScalableIds to a communicator
  std::size_t id_bytes = 0;

  static TableShape of(const Program& program, std::size_t id_bytes = 0);
  [[nodiscard]] std::size_t marks() const { return threads * streams; }
};

/// Shared memory in which each rank shows its supervisor how far it has got. Workers also meet there at
/// barriers, and exchange NCCL's unique ids.
///
/// A rank's row holds its phase, the step that each of its threads is in, and its marks. A mark is the number
/// of the last step that a stream has finished. The table holds only atomic words, each with one writer, so a
/// process that is stuck or killed can block nobody.
class ProgressTable {
 public:
  /// The supervisor makes the table of each assignment, before any worker maps it.
  enum class Role : std::uint8_t { supervisor, worker };
  ProgressTable(int descriptor, const TableShape& shape, Role role);
  ProgressTable(const ProgressTable&) = delete;
  ProgressTable& operator=(const ProgressTable&) = delete;
  ~ProgressTable();

  void set_phase(int rank, Phase phase);
  void set_position(int rank, ThreadId thread, ThreadProgress::State state, StepIndex step);
  void tick(int rank);
  /// Copies the marks, by thread and then by stream, as the device has stored them. Null for none yet.
  void mirror(int rank, const SharedWord* marks);
  [[nodiscard]] RankProgress read(int rank) const;

  /// Returns how often the rank has now arrived there.
  std::uint32_t arrive(int rank, BarrierKind kind);
  void arrive_at_barrier_of_some(int rank, StepIndex step);
  [[nodiscard]] bool has_arrived(int rank, BarrierKind kind, std::uint32_t times) const;
  /// For a rank under another supervisor.
  void set_arrivals(int rank, const Arrivals& arrivals);

  /// The supervisor asks the workers to give the assignment up.
  void cancel();
  [[nodiscard]] bool cancelled() const;

  void publish(CommId comm, const UniqueId& id);
  [[nodiscard]] std::optional<UniqueId> unique_id(CommId comm) const;

 private:
  [[nodiscard]] SharedWord* row(int rank) const { return words_ + static_cast<std::size_t>(rank) * stride_; }
  [[nodiscard]] SharedWord* id_row(CommId comm) const;

  TableShape shape_;
  std::size_t stride_;
  std::size_t bytes_;
  SharedWord* words_;
};

}  // namespace scn
