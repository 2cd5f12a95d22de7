#include "runtime/worker/progress_table.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "runtime/process/descriptor.hpp"
#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

// The words of a rank's row. A position for each thread follows, and then the marks.
enum : std::size_t {
  kPhase,
  kTicks,
  kHeartbeat,
  kCancelled,
  kArrivals,
  kPositions = kArrivals + kBarrierKinds
};
constexpr std::size_t kCacheLineWords = 16;

// A position is one word, so that it is never seen half written.
constexpr unsigned kStateShift = 30;
static_assert(limits::kSteps < 1U << (kStateShift - 1));

/// The first word of an id's row says that the others are there.
std::size_t id_stride(const TableShape& shape) {
  return 1 + (shape.id_bytes + sizeof(SharedWord) - 1) / sizeof(SharedWord);
}

}  // namespace

TableShape TableShape::of(const Program& program, std::size_t id_bytes) {
  return {program.steps.size(), program.threads.size(), program.streams.size(),
          program.comms.size() * kScalableIds, id_bytes};
}

ProgressTable::ProgressTable(int descriptor, const TableShape& shape, Role role)
    : shape_(shape),
      stride_(((kPositions + shape.threads + shape.marks()) / kCacheLineWords + 1) * kCacheLineWords),
      bytes_((shape.ranks * stride_ + shape.ids * id_stride(shape)) * sizeof(SharedWord)) {
  if (role == Role::supervisor) checked(ftruncate(descriptor, static_cast<off_t>(bytes_)), "ftruncate");
  void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  checked(memory == MAP_FAILED ? -1 : 0, "mmap");
  if (role == Role::supervisor) std::memset(memory, 0, bytes_);
  words_ = static_cast<SharedWord*>(memory);
}

ProgressTable::~ProgressTable() { munmap(words_, bytes_); }

void ProgressTable::set_phase(int rank, Phase phase) {
  row(rank)[kPhase] = static_cast<std::uint32_t>(phase);
}

void ProgressTable::set_position(int rank, ThreadId thread, ThreadProgress::State state, StepIndex step) {
  const std::uint32_t word = static_cast<std::uint32_t>(state) << kStateShift | step;
  row(rank)[kPositions + thread].store(word, std::memory_order_release);
}

void ProgressTable::tick(int rank) { ++row(rank)[kTicks]; }

void ProgressTable::mirror(int rank, const SharedWord* marks) {
  SharedWord* copies = row(rank) + kPositions + shape_.threads;
  for (std::size_t i = 0; marks != nullptr && i < shape_.marks(); ++i) copies[i] = marks[i].load();
  ++row(rank)[kHeartbeat];
}

RankProgress ProgressTable::read(int rank) const {
  const SharedWord* words = row(rank);
  RankProgress progress{.rank = rank,
                        .phase = static_cast<Phase>(words[kPhase].load()),
                        .ticks = words[kTicks],
                        .heartbeat = words[kHeartbeat]};
  std::copy_n(words + kArrivals, kBarrierKinds, progress.arrivals.begin());
  for (std::size_t thread = 0; thread < shape_.threads; ++thread) {
    const std::uint32_t position = words[kPositions + thread];
    const SharedWord* marks = words + kPositions + shape_.threads + thread * shape_.streams;
    progress.threads.push_back({static_cast<ThreadProgress::State>(position >> kStateShift),
                                position & ((1U << kStateShift) - 1),
                                {marks, marks + shape_.streams}});
  }
  return progress;
}

std::uint32_t ProgressTable::arrive(int rank, BarrierKind kind) {
  return ++row(rank)[kArrivals + static_cast<std::size_t>(kind)];
}

void ProgressTable::arrive_at_barrier_of_some(int rank, StepIndex step) {
  row(rank)[kArrivals + static_cast<std::size_t>(BarrierKind::barrier_of_some)] = step + 1;
}

bool ProgressTable::has_arrived(int rank, BarrierKind kind, std::uint32_t times) const {
  return row(rank)[kArrivals + static_cast<std::size_t>(kind)] >= times;
}

void ProgressTable::set_arrivals(int rank, const Arrivals& arrivals) {
  std::copy(arrivals.begin(), arrivals.end(), row(rank) + kArrivals);
}

void ProgressTable::cancel() { row(0)[kCancelled] = 1; }

bool ProgressTable::cancelled() const { return row(0)[kCancelled] != 0; }

SharedWord* ProgressTable::id_row(CommId comm) const {
  return words_ + shape_.ranks * stride_ + comm * id_stride(shape_);
}

void ProgressTable::publish(CommId comm, const UniqueId& id) {
  std::vector<std::uint32_t> words(id_stride(shape_) - 1);
  id.copy(reinterpret_cast<char*>(words.data()), shape_.id_bytes);
  std::copy(words.begin(), words.end(), id_row(comm) + 1);
  *id_row(comm) = 1;
}

std::optional<UniqueId> ProgressTable::unique_id(CommId comm) const {
  if (*id_row(comm) == 0) return {};
  const std::vector<std::uint32_t> words(id_row(comm) + 1, id_row(comm) + id_stride(shape_));
  return UniqueId(reinterpret_cast<const char*>(words.data()), shape_.id_bytes);
}

}  // namespace scn
