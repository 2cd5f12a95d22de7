#include "runtime/backend/sim/heap.hpp"

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

constexpr std::size_t kAlignment = 256;  // as cudaMalloc

const char* spell(Memory memory) {
  if (memory == Memory::device) return "device";
  return memory == Memory::pinned ? "pinned" : "pageable";
}

}  // namespace

void Heap::Block::require(Memory wanted_memory, int wanted_gpu) const {
  if (memory != wanted_memory) fail(strformat("{} memory given for {}", spell(memory), spell(wanted_memory)));
  if (memory == Memory::device && gpu != wanted_gpu) {
    fail(strformat("memory of GPU {} given to GPU {}", gpu, wanted_gpu));
  }
}

std::uint64_t Heap::free_bytes(int gpu) {
  const std::lock_guard lock(mutex_);
  return bytes_per_gpu_ - used_by_gpu_[gpu];
}

void* Heap::allocate(Memory memory, int gpu, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t charged = memory == Memory::device ? bytes : 0;
  void* address = nullptr;
  if (charged > bytes_per_gpu_ - used_by_gpu_[gpu] ||
      ::posix_memalign(&address, kAlignment, std::max<std::uint64_t>(bytes, 1)) != 0) {
    throw CallError(CallError::Kind::out_of_memory,
                    strformat("out of memory: {} of {} memory", format_bytes(bytes), spell(memory)));
  }
  used_by_gpu_[gpu] += charged;
  blocks_.emplace(reinterpret_cast<std::uintptr_t>(address),
                  Block{Buffer(static_cast<std::byte*>(address), &std::free), bytes, memory, gpu});
  return address;
}

Buffer Heap::release(Memory memory, int gpu, void* address) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
  if (found == blocks_.end()) fail("freeing an address that is not allocated");
  found->second.require(memory, gpu);
  if (memory == Memory::device) used_by_gpu_[gpu] -= found->second.bytes;
  return std::move(blocks_.extract(found).mapped().start);
}

Buffer Heap::find(Memory memory, int gpu, const void* address, std::uint64_t bytes) {
  auto* const pointer = static_cast<std::byte*>(const_cast<void*>(address));
  if (bytes == 0 || memory == Memory::pageable) return {Buffer(), pointer};
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  if (const auto next = blocks_.upper_bound(first); next != blocks_.begin()) {
    const auto& [start, block] = *std::prev(next);
    if (bytes <= block.bytes && first - start <= block.bytes - bytes) {
      block.require(memory, gpu);
      return {block.start, pointer};
    }
  }
  fail(strformat("{} bytes at {} are not inside one allocation of {} memory", bytes, address, spell(memory)));
}

}  // namespace scn::sim
