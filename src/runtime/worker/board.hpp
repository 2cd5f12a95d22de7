#pragma once

#include <array>
#include <optional>

#include "runtime/backend/backend.hpp"
#include "runtime/worker/wire.hpp"
#include "scenarios/model/model.hpp"

namespace scn {

/// Each kind of barrier counts its own arrivals, so that a `barrier` step never meets a phase's.
enum class Meeting : std::uint8_t { phase, barrier, warm_up };
inline constexpr std::size_t kMeetings = 3;
using Arrivals = std::array<std::uint32_t, kMeetings>;

/// What the board says of one rank.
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

struct BoardShape {
  std::size_t ranks = 0;
  std::size_t threads = 0;
  std::size_t streams = 0;
  std::size_t comms = 0;

  static BoardShape of(const Program& program);
  [[nodiscard]] std::size_t marks() const { return threads * streams; }
};

/// Shared memory in which the workers of one supervisor show their progress and find each other. It holds
/// only atomic words, each with one writer, so a process that is stuck or killed can block nobody.
class Board {
 public:
  /// The supervisor makes the board of each job, before any worker maps it.
  enum class Role : std::uint8_t { supervisor, worker };
  Board(int descriptor, const BoardShape& shape, Role role);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  void set_phase(int rank, Phase phase);
  void set_position(int rank, ThreadId thread, ThreadProgress::State state, StepIndex step);
  void tick(int rank);
  /// Copies the marks, by thread and then by stream, that the GPU wrote to pinned memory. Null for none yet.
  void mirror(int rank, const SharedWord* marks);
  [[nodiscard]] RankProgress read(int rank) const;

  /// Returns how often the rank has now arrived there.
  std::uint32_t arrive(int rank, Meeting meeting);
  [[nodiscard]] bool has_arrived(int rank, Meeting meeting, std::uint32_t times) const;
  /// For a rank under another supervisor.
  void set_arrivals(int rank, const Arrivals& arrivals);

  void publish(CommId comm, const UniqueId& id);
  [[nodiscard]] std::optional<UniqueId> unique_id(CommId comm) const;

 private:
  [[nodiscard]] SharedWord* row(int rank) const { return words_ + static_cast<std::size_t>(rank) * stride_; }
  [[nodiscard]] SharedWord* id_row(CommId comm) const;

  BoardShape shape_;
  std::size_t stride_;
  std::size_t bytes_;
  SharedWord* words_;
};

}  // namespace scn
