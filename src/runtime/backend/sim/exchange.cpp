#include "runtime/backend/sim/exchange.hpp"

#include <algorithm>
#include <map>

namespace scn::sim {
namespace {

/// The messages that go through one ring.
class RingEnd {
 public:
  RingEnd(const Fabric& fabric, Ring& ring, Context& gpu) : fabric_(fabric), ring_(ring), gpu_(gpu) {}

  void add(const Message& message) { messages_.push_back(&message); }

  /// Does all that can be done without waiting; true when nothing is left.
  bool advance() {
    for (; current_ < messages_.size(); ++current_, slots_moved_ = 0) {
      const Message& message = *messages_[current_];
      if (!move_slots(message)) return false;
      if (message.outgoing && !message.buffered && ring_.read != ring_.written) return false;
    }
    return true;
  }

 private:
  bool move_slots(const Message& message) {
    const std::size_t bytes = message.data.size();
    const std::size_t slots = std::max<std::size_t>(1, (bytes + Ring::kSlotBytes - 1) / Ring::kSlotBytes);
    const std::size_t before = slots_moved_;
    for (; slots_moved_ < slots; ++slots_moved_) {
      const std::size_t offset = slots_moved_ * Ring::kSlotBytes;
      const auto part = message.data.subspan(offset, std::min(Ring::kSlotBytes, bytes - offset));
      if (!(message.outgoing ? write(part) : read(part, message))) break;
    }
    if (slots_moved_ != before) fabric_.member(message.peer).bell.ring();
    return slots_moved_ == slots;
  }

  bool write(std::span<const std::byte> part) {
    const std::uint64_t position = ring_.written;
    if (position - ring_.read == Ring::kSlots) return false;
    const auto lock = gpu_.lock_memory();
    std::ranges::copy(part, fabric_.slot(ring_, position));
    ring_.lengths.at(position % Ring::kSlots) = static_cast<std::uint32_t>(part.size());
    ring_.written = position + 1;
    return true;
  }

  bool read(std::span<std::byte> part, const Message& message) {
    const std::uint64_t position = ring_.read;
    if (position == ring_.written) return false;
    part = part.first(std::min<std::size_t>(part.size(), ring_.lengths.at(position % Ring::kSlots)));
    std::byte* slot = fabric_.slot(ring_, position);
    const auto lock = gpu_.lock_memory();
    if (message.reducer != nullptr) {
      const std::size_t count = part.size() / message.element_bytes;
      message.reducer->begin(slot, count);
      message.reducer->combine(part.data(), slot, count);
    } else {
      std::copy_n(slot, part.size(), part.data());
    }
    ring_.read = position + 1;
    return true;
  }

  const Fabric& fabric_;
  Ring& ring_;
  Context& gpu_;
  std::vector<const Message*> messages_;
  std::size_t current_ = 0;
  std::size_t slots_moved_ = 0;
};

}  // namespace

bool exchange(const Communicator& comm, Context& gpu, Lane lane, const std::vector<Message>& messages) {
  const Fabric& fabric = comm.fabric();
  std::map<Ring*, RingEnd> ring_ends;
  for (const Message& message : messages) {
    Ring& ring = message.outgoing ? fabric.ring(lane, comm.rank(), message.peer)
                                  : fabric.ring(lane, message.peer, comm.rank());
    ring_ends.try_emplace(&ring, fabric, ring, gpu).first->second.add(message);
  }
  return comm.wait_until([&] {
    bool done = true;
    for (auto& entry : ring_ends) done = entry.second.advance() && done;
    return done;
  });
}

}  // namespace scn::sim
