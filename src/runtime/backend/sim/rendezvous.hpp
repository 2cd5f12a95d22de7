#pragma once

#include <atomic>
#include <string>

#include "runtime/process/descriptor.hpp"

namespace scn::sim {

struct Membership {
  int ranks = 0;
  int rank = 0;
};

/// Waits until every rank, in any process of this user on this host, has called with the same name, and gives
/// each the same anonymous file of `bytes` zeros. The name is free again by the time any of them returns.
/// They meet at an abstract socket, so nothing is left behind however they die. Throws CallError.
Descriptor meet(const std::string& name, Membership membership, std::size_t bytes,
                const std::atomic<bool>& cancelled);

}  // namespace scn::sim
