#include "runtime/worker/rank_resources.hpp"

#include <algorithm>
#include <utility>

namespace scn {

RankResources::RankResources(std::unique_ptr<Device> device) : device_(std::move(device)) {
  device_->make_current();
  free_at_first_ = device_->free_memory();
}

bool RankResources::is_crowded() {
  device_->make_current();
  return device_->free_memory() < free_at_first_ / 2;
}

StreamHandle RankResources::stream(StreamKind kind, std::size_t nth) {
  auto& made = streams_[kind];
  while (made.size() <= nth) made.push_back(device_->stream_create(kind));
  return made[nth];
}

void* RankResources::block(Block which, std::uint64_t bytes) {
  // Small blocks are never regrown, and large ones are not hoarded.
  constexpr std::uint64_t kSmallest = 64U << 10U;
  constexpr std::uint64_t kMostSpare = 16U << 20U;
  const bool pinned = which == Block::pinned || which == Block::pinned_scratch || which == Block::words;
  const Memory memory = pinned                     ? Memory::pinned
                        : which == Block::pageable ? Memory::pageable
                                                   : Memory::device;
  Allocation& held = blocks_[which];
  if (held.bytes >= bytes && held.bytes - bytes <= kMostSpare) return held.address;
  if (held.address != nullptr) device_->release(memory, std::exchange(held, {}).address);
  if (bytes == 0) return nullptr;
  bytes = std::max(bytes, kSmallest);
  held = {device_->allocate(memory, bytes), bytes};
  return held.address;
}

}  // namespace scn
