#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/backend/backend.hpp"

namespace scn::sim {

/// An address that keeps its allocation alive, so that freeing too early cannot crash queued work.
using Buffer = std::shared_ptr<std::byte>;

/// Every allocation of the process, so that each pointer that a call gets can be checked.
class Heap {
 public:
  explicit Heap(std::uint64_t bytes_per_gpu) : bytes_per_gpu_(bytes_per_gpu) {}

  [[nodiscard]] std::uint64_t bytes_per_gpu() const { return bytes_per_gpu_; }
  std::uint64_t free_bytes(int gpu);
  void* allocate(Memory memory, int gpu, std::uint64_t bytes);
  Buffer release(Memory memory, int gpu, void* address);
  /// Throws unless the range lies in one allocation of that kind and, for device memory, on that GPU. Any
  /// address passes for pageable memory, and for no bytes.
  Buffer find(Memory memory, int gpu, const void* address, std::uint64_t bytes);

 private:
  struct Block {
    Buffer start;
    std::uint64_t bytes;
    Memory memory;
    int gpu;

    void require(Memory wanted_memory, int wanted_gpu) const;
  };

  std::uint64_t bytes_per_gpu_;
  std::mutex mutex_;
  std::map<std::uintptr_t, Block> blocks_;
  std::map<int, std::uint64_t> used_by_gpu_;
};

}  // namespace scn::sim
