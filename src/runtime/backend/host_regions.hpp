#pragma once

#include "runtime/backend/backend.hpp"

// Device::fill and Device::verify for host memory.
namespace scn {

void fill_on_host(std::span<const Region> regions);
std::vector<WrongElement> verify_on_host(std::span<const Region> regions);

}  // namespace scn
