#pragma once

#include "runtime/backend/elements.hpp"
#include "runtime/backend/sim/communicator.hpp"
#include "runtime/backend/sim/context.hpp"

namespace scn::sim {

/// One message, as one of its two ends sees it. Ends that disagree on the size get wrong data or wait for
/// ever, but neither touches a byte outside its own `data`.
struct Message {
  int peer = 0;
  bool outgoing = false;
  std::span<std::byte> data;
  const Reducer* reducer = nullptr;  ///< combines what arrives with `data` instead of overwriting it
  std::size_t element_bytes = 1;
  bool buffered = true;  ///< a send may end before it is received, if it fits the ring
};

/// Moves all the messages at once, those for one peer and direction in order, and none to the rank itself.
/// False if the communicator was aborted first.
bool exchange(const Communicator& comm, Context& gpu, Lane lane, const std::vector<Message>& messages);

}  // namespace scn::sim
