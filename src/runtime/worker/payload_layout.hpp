#pragma once

#include "runtime/worker/payload.hpp"
#include "runtime/worker/payload_matching.hpp"

namespace scn::payload {

/// Follows an output, and must stay untouched.
inline constexpr std::uint64_t kGuardBytes = 16;

/// A place in one of a rank's arenas.
struct Place {
  std::uint64_t offset = 0;
  Memory memory = Memory::device;

  [[nodiscard]] char* in(const Payload::Arenas& arenas) const;
};

/// Where a step's buffers are. A side that the call does not use is at the other's place.
struct Slot {
  Place input;
  Place output;
  bool scratch = false;
  bool in_place = false;
  bool guarded = false;
};

struct RankLayout {
  std::vector<Slot> slots;  ///< by step
  MemoryNeed need;
};

std::vector<RankLayout> lay_out(const Program& program, const Matching& matching);

}  // namespace scn::payload
