#pragma once

#include <cstddef>
#include <cstdint>

namespace scn {

/// Reads a multiple of 16 KiB and does nothing with it: the yardstick for verification.
void launch_plain_read(const void* data, std::size_t bytes, std::uintptr_t stream);

}  // namespace scn
