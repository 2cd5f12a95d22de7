#include "runtime/worker/payload/payload.hpp"

#include <algorithm>

#include "runtime/backend/contribution.hpp"
#include "runtime/backend/elements.hpp"
#include "runtime/backend/host_regions.hpp"
#include "runtime/worker/payload/contents.hpp"
#include "runtime/worker/payload/layout.hpp"

namespace scn {
namespace {

/// A region that verification checks.
struct Expected {
  Region region;
  Memory memory;
  StepIndex step;
  std::uint64_t first;  ///< its place in the step's output, in bytes
  DataType type;        ///< the step's, which may differ from that of the region
  bool guard;
};

char* end_of(const Region& region) {
  return static_cast<char*>(region.address) + region.count * region.pattern.format.bytes;
}

/// Regions by who can reach them.
struct Batches {
  std::vector<Region> device;
  std::vector<Region> host;

  void add(const Region& region, Memory memory) {
    if (region.count != 0) (memory == Memory::device ? device : host).push_back(region);
  }
};

/// The part of a region between two addresses.
Region clipped(Region region, char* from, char* to) {
  char* const start = static_cast<char*>(region.address);
  from = std::clamp(from, start, end_of(region));
  to = std::clamp(to, from, end_of(region));
  region.address = from;
  region.count = static_cast<std::uint64_t>(to - from) / region.pattern.format.bytes;
  region.pattern.first += static_cast<std::uint64_t>(from - start) / region.pattern.format.bytes;
  return region;
}

WrongData describe_wrong(int rank, const Expected& expected, const WrongElement& element) {
  const Pattern& pattern = expected.region.pattern;
  const std::uint64_t bits = element_of(pattern, element.index);
  WrongData wrong{.rank = rank,
                  .step = expected.step,
                  .index = (expected.first + element.index * pattern.format.bytes) / size_of(expected.type),
                  .expected = format_element(pattern.type, bits),
                  .actual = format_element(pattern.type, element.actual),
                  .wrong = element.wrong};
  if (expected.guard) {
    wrong.expected += ", untouched past the end of the output";
  } else if (element.actual == (~bits & pattern.format.all())) {
    wrong.actual += ", as before the step";
  }
  return wrong;
}

/// An entry for each step: its first wrong element, and how many there are.
std::vector<WrongData> by_step(std::vector<WrongData> found) {
  std::ranges::sort(found, {}, [](const WrongData& wrong) { return std::pair(wrong.step, wrong.index); });
  std::vector<WrongData> merged;
  for (WrongData& wrong : found) {
    if (!merged.empty() && merged.back().step == wrong.step) {
      merged.back().wrong += wrong.wrong;
    } else {
      merged.push_back(std::move(wrong));
    }
  }
  return merged;
}

}  // namespace

struct Payload::Plan {
  const Program& program;
  std::uint64_t seed;
  payload::Exchanges exchanges{program};
  std::vector<payload::RankLayout> layouts = payload::lay_out(program, exchanges);

  [[nodiscard]] const payload::StepBuffers& slot(int rank, StepIndex step) const {
    return layouts[rank].slots[step];
  }

  /// What the outputs hold in the end: for the buffer of a captured step, the result of its last replay.
  [[nodiscard]] std::vector<Expected> outputs(int rank, const Arenas& arenas) const {
    const std::vector<Step>& steps = program.steps_of(rank);
    payload::Contents contents(program, exchanges, seed);
    std::vector<bool> overwritten(steps.size());
    std::vector<Expected> all;
    for (auto index = static_cast<StepIndex>(steps.size()); index-- > 0;) {
      const Step& step = steps[index];
      const payload::StepBuffers& buffers = slot(rank, index);
      const bool runs = !step.captured && step.launched_by != kNoStep;
      if (!runs || buffers.scratch || !program.shape_of(rank, step).has_output) continue;
      if (overwritten[payload::owner_of(step, index)]) continue;
      overwritten[payload::owner_of(step, index)] = true;
      std::uint64_t first = 0;
      const auto add = [&](std::uint64_t bytes, const Pattern& pattern, bool guard) {
        const Region region{buffers.output.in(arenas) + first, bytes / pattern.format.bytes, pattern};
        all.push_back({region, buffers.output.memory, index, first, step.type, guard});
      };
      for (const payload::Piece& piece : contents.output(rank, index)) {
        if (piece.pattern && piece.bytes != 0) add(piece.bytes, *piece.pattern, false);
        first += piece.bytes;
      }
      if (buffers.guarded) add(payload::kGuardBytes, contents.guard(rank, index), true);
    }
    return all;
  }

  /// Empty unless the harness provides it.
  [[nodiscard]] Region input(int rank, StepIndex index, const Arenas& arenas) const {
    const Step& step = program.steps_of(rank)[index];
    const std::uint64_t count = program.shape_of(rank, step).input;
    if (count == 0 || slot(rank, index).scratch || payload::producer_of(step) != kNoStep) return {};
    return {slot(rank, index).input.in(arenas), count,
            payload::Contents(program, exchanges, seed).fresh_input(rank, index)};
  }
};

Payload::Payload(const Program& program, std::uint64_t seed) : plan_(new Plan{program, seed}) {}
Payload::~Payload() = default;

bool Payload::is_symmetric() const {
  const Program& program = plan_->program;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (StepIndex index = 0; index < program.steps_of(rank).size(); ++index) {
      const Step& step = program.steps_of(rank)[index];
      if (!is_collective(step.op) || step.captured || step.count == 0) continue;
      const StepIndex firsts = plan_->exchanges.source(rank, index, 0);
      if (firsts == kNoStep) return false;
      // In place, the smaller buffer is the rank's own part of the larger.
      const auto offsets = [](const payload::StepBuffers& slot) {
        const std::uint64_t start = std::min(slot.input.offset, slot.output.offset);
        return slot.in_place ? std::pair(start, start) : std::pair(slot.input.offset, slot.output.offset);
      };
      if (offsets(plan_->slot(rank, index)) !=
          offsets(plan_->slot(program.comms[step.comm].member(0), firsts)))
        return false;
    }
  }
  return true;
}

Payload::Window Payload::window() const {
  const payload::RankLayout& any = plan_->layouts.front();
  if (is_symmetric()) return {any.need.device, true};
  return any.one_sided_bytes != 0 ? Window{any.one_sided_bytes, true} : Window{any.need.device, false};
}

MemoryNeed Payload::need(int rank) const { return plan_->layouts[rank].need; }

Buffers Payload::buffers(int rank, StepIndex step, const Arenas& arenas) const {
  const payload::StepBuffers& slot = plan_->slot(rank, step);
  return {slot.input.in(arenas), slot.output.in(arenas)};
}

std::uint64_t Payload::destination(int rank, StepIndex put) const {
  const Step& step = plan_->program.steps_of(rank)[put];
  const int peer = plan_->program.comms[step.comm].member(step.peer);
  return plan_->slot(peer, plan_->exchanges.source(rank, put, step.peer)).output.offset;
}

void Payload::prepare(int rank, Device& device, StreamHandle stream, const Arenas& arenas) const {
  Batches batches;
  const std::vector<Step>& steps = plan_->program.steps_of(rank);
  for (StepIndex index = 0; index < steps.size(); ++index) {
    if (steps[index].replayed) continue;
    batches.add(plan_->input(rank, index, arenas), plan_->slot(rank, index).input.memory);
  }
  for (const Expected& expected : plan_->outputs(rank, arenas)) {
    Region poison = expected.region;
    poison.pattern.inverted = !expected.guard;
    const Region input =
        plan_->slot(rank, expected.step).in_place ? plan_->input(rank, expected.step, arenas) : Region{};
    if (input.count == 0) {
      batches.add(poison, expected.memory);
      continue;
    }
    batches.add(clipped(poison, static_cast<char*>(poison.address), static_cast<char*>(input.address)),
                expected.memory);
    batches.add(clipped(poison, end_of(input), end_of(poison)), expected.memory);
  }
  fill_on_host(batches.host);
  if (!batches.device.empty()) device.fill(batches.device, stream);
}

std::vector<WrongData> Payload::verify(int rank, Device& device, StreamHandle stream,
                                       const Arenas& arenas) const {
  std::vector<Expected> outputs = plan_->outputs(rank, arenas);
  std::stable_partition(outputs.begin(), outputs.end(),
                        [](const Expected& one) { return one.memory == Memory::device; });
  Batches batches;
  for (const Expected& expected : outputs) batches.add(expected.region, expected.memory);
  std::vector<WrongData> found;
  const auto note = [&](const std::vector<WrongElement>& elements, std::size_t first_region) {
    for (const WrongElement& element : elements) {
      found.push_back(describe_wrong(rank, outputs[first_region + element.region], element));
    }
  };
  if (!batches.device.empty()) note(device.verify(batches.device, stream), 0);
  note(verify_on_host(batches.host), batches.device.size());
  return by_step(std::move(found));
}

}  // namespace scn
