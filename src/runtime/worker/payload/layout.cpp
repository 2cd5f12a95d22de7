#include "runtime/worker/payload/layout.hpp"

#include <algorithm>

namespace scn::payload {
namespace {

constexpr std::uint64_t kBufferAlignment = 256;  // as cudaMalloc's
/// No machine has as much, and sums of it do not overflow.
constexpr std::uint64_t kTooMuch = 1ULL << 62U;

Memory host_memory(const Step& step) {
  return step.memory == HostMemory::pinned ? Memory::pinned : Memory::pageable;
}

/// The bytes from the start of a step's larger buffer to the end of its guard.
std::uint64_t extent(const Program& program, int rank, const Step& step) {
  const BufferShape shape = program.shape_of(rank, step);
  return (std::max(shape.input, shape.output) + step.offset) * size_of(step.type) + kGuardBytes;
}

class BufferPlanner {
 public:
  BufferPlanner(const Program& program, const Exchanges& exchanges, int rank)
      : program_(program), exchanges_(exchanges), rank_(rank), steps_(program.steps_of(rank)) {}

  /// Comes first. Returns the bytes that they take.
  std::uint64_t place_one_sided() {
    layout_.slots.resize(steps_.size());
    for (StepIndex index = 0; index < steps_.size(); ++index) {
      if (is_one_sided(steps_[index].op)) layout_.slots[index] = place(index);
    }
    return layout_.need.device;
  }

  RankLayout place_others(std::uint64_t from, std::uint64_t overrun) && {
    layout_.one_sided_bytes = layout_.need.device = from;
    survey();
    for (StepIndex index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      if (step.replayed) {
        layout_.slots[index] = layout_.slots[step.input];
      } else if (is_transfer(step.op) || is_copy(step.op)) {
        layout_.slots[index] = place(index);
      }
    }
    if (layout_.need.device != 0) reserve(Memory::device, overrun);
    return std::move(layout_);
  }

 private:
  /// Each stream has its own, so that only ordered work writes to the same bytes.
  struct Scratch {
    std::uint64_t input_bytes = 0;
    std::uint64_t output_bytes = 0;
    ArenaOffset input;
    ArenaOffset output;
  };

  [[nodiscard]] bool on_scratch(StepIndex index) const {
    return steps_[index].unverified && !exchanges_.family(rank_, index).verified;
  }

  void survey() {
    for (StepIndex index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      if (step.replayed) ++replays_[step.input];
      if (step.replayed || !on_scratch(index)) continue;
      const BufferShape shape = program_.shape_of(rank_, step);
      Scratch& scratch = scratch_[step.stream];
      const auto grow = [&](std::uint64_t& bytes, std::uint64_t count) {
        bytes = std::max(bytes, (count + step.offset) * size_of(step.type) + 1);
      };
      grow(scratch.input_bytes, step.in_place ? 0 : shape.input);
      grow(scratch.output_bytes, step.in_place ? std::max(shape.input, shape.output) : shape.output);
    }
    for (auto& [stream, scratch] : scratch_) {
      scratch.input = reserve(Memory::device, scratch.input_bytes);
      scratch.output = reserve(Memory::device, scratch.output_bytes);
    }
  }

  ArenaOffset reserve(Memory memory, std::uint64_t bytes) {
    MemoryNeed& need = layout_.need;
    std::uint64_t& used = memory == Memory::device   ? need.device
                          : memory == Memory::pinned ? need.pinned
                                                     : need.pageable;
    const ArenaOffset start{used, memory};
    used = std::min(used + (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment, kTooMuch);
    return start;
  }

  StepBuffers place(StepIndex index) {
    const Step& step = steps_[index];
    const BufferShape shape = program_.shape_of(rank_, step);
    StepBuffers slot{.scratch = on_scratch(index)};
    // A second replay in place would reduce the first one's results, and that has no exact answer.
    const bool reduces_own_output = reduces(step.op) && step.captured && replays_[index] > 1;
    slot.in_place = step.in_place && (slot.scratch || !reduces_own_output);
    const auto buffer = [&](ArenaOffset Scratch::*side, std::uint64_t count, bool on_host) {
      const std::uint64_t skew = step.offset * size_of(step.type);
      ArenaOffset start = slot.scratch ? scratch_[step.stream].*side
                                       : reserve(on_host ? host_memory(step) : Memory::device,
                                                 skew + count * size_of(step.type) + kGuardBytes);
      start.offset += skew;
      return start;
    };
    if (slot.in_place) {
      const std::uint64_t whole = std::max(shape.input, shape.output);
      slot.input = slot.output = buffer(&Scratch::output, whole, false);
      const auto local = static_cast<std::uint64_t>(program_.comms[step.comm].local_rank(rank_));
      if (whole > step.count) (shape.input < whole ? slot.input : slot.output).offset += local * step.bytes();
      slot.guarded = shape.has_output && shape.output == whole;
      return slot;
    }
    const bool has_input = shape.input != 0 || !shape.has_output || is_copy(step.op);
    if (producer_of(step) != kNoStep) {
      slot.input = layout_.slots[step.input].output;
    } else if (has_input) {
      slot.input = buffer(&Scratch::input, shape.input, step.op == Op::copy_to_device);
    }
    slot.output =
        shape.has_output ? buffer(&Scratch::output, shape.output, step.op == Op::copy_to_host) : slot.input;
    if (!has_input) slot.input = slot.output;
    slot.guarded = shape.has_output;
    return slot;
  }

  const Program& program_;
  const Exchanges& exchanges_;
  int rank_;
  const std::vector<Step>& steps_;
  std::map<StreamId, Scratch> scratch_;
  std::map<StepIndex, int> replays_;
  RankLayout layout_;
};

/// NCCL reads and writes a peer's buffers directly, as far as its own count says. So after a mismatch, any
/// buffer may be used to the length of the largest.
std::uint64_t longest_overrun(const Program& program) {
  std::uint64_t longest = 0;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (const Step& step : program.steps_of(rank)) {
      if (is_transfer(step.op)) longest = std::max(longest, extent(program, rank, step));
    }
  }
  return longest;
}

}  // namespace

char* ArenaOffset::in(const Payload::Arenas& arenas) const {
  void* const arena = memory == Memory::device   ? arenas.device
                      : memory == Memory::pinned ? arenas.pinned
                                                 : arenas.pageable;
  return static_cast<char*>(arena) + offset;
}

std::vector<RankLayout> lay_out(const Program& program, const Exchanges& exchanges) {
  const std::uint64_t overrun = exchanges.may_overrun() ? longest_overrun(program) : 0;
  // Early versions want a window to have whole pages, and one size on every rank.
  constexpr std::uint64_t kPage = 2U << 20U;
  std::vector<BufferPlanner> planners;
  planners.reserve(program.steps.size());
  std::uint64_t one_sided = 0;
  for (int rank = 0; rank < program.ranks(); ++rank)
    one_sided = std::max(one_sided, planners.emplace_back(program, exchanges, rank).place_one_sided());
  std::vector<RankLayout> layouts;
  layouts.reserve(planners.size());
  for (BufferPlanner& planner : planners)
    layouts.push_back(std::move(planner).place_others((one_sided + kPage - 1) / kPage * kPage, overrun));
  if (program.buffers_from_nccl) {
    const std::uint64_t most = std::ranges::max(layouts, {}, [](const RankLayout& layout) {
                                 return layout.need.device;
                               }).need.device;
    for (RankLayout& layout : layouts) layout.need.device = (most / kPage + 1) * kPage;
  }
  return layouts;
}

}  // namespace scn::payload
