#pragma once

#include <cstdint>

namespace scn {

/// A recipe for the value of every element of a region.
struct Pattern {
  std::uint64_t seed = 0;
};

}  // namespace scn
