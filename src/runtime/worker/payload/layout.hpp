#pragma once

#include "runtime/worker/payload/exchanges.hpp"
#include "runtime/worker/payload/payload.hpp"

namespace scn::payload {

/// Follows an output, and must stay untouched.
inline constexpr std::uint64_t kGuardBytes = 16;

/// A place in one of a rank's arenas.
struct ArenaOffset {
  std::uint64_t offset = 0;
  Memory memory = Memory::device;

  [[nodiscard]] char* in(const Payload::Arenas& arenas) const;
};

/// Where a step's buffers are. A side that the call does not use is at the other's place.
struct StepBuffers {
  ArenaOffset input;
  ArenaOffset output;
  bool scratch = false;
  bool in_place = false;
  bool guarded = false;
};

struct RankLayout {
  std::vector<StepBuffers> slots;  ///< by step
  MemoryNeed need;
  std::uint64_t one_sided_bytes = 0;  ///< the start of the GPU arena holds the buffers of those calls alone
};

std::vector<RankLayout> lay_out(const Program& program, const Exchanges& exchanges);

}  // namespace scn::payload
