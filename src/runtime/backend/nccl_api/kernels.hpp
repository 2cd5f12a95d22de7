#pragma once

#include "runtime/backend/pattern.hpp"

// The arguments of the kernels in kernels.cuh. GPU compilers read this file as C++17.
namespace scn::nccl {

/// Regions travel as a kernel's argument, which may take 4 KiB: no allocation or copy precedes a launch.
struct RegionBatch {
  static constexpr int kMost = 48;
  struct Entry {
    char* address;
    std::uint64_t bytes;
    Pattern pattern;
  };
  Entry entries[kMost];
  int count = 0;
};

/// What verification found in one region.
struct Tally {
  unsigned long long wrong;
  unsigned long long index;  ///< of the first; on the GPU its complement, so that a clean tally is all zeros
  unsigned long long actual;
};

inline constexpr int kBlockThreads = 256;
inline constexpr int kVectorBytes = 16;
inline constexpr int kVectorsPerThread = 8;
inline constexpr int kRowBytes = kBlockThreads * kVectorBytes;
inline constexpr int kTileBytes = kRowBytes * kVectorsPerThread;

/// A block works on one tile. A region's tiles start at the vector boundary at or before its address.
struct Tiling {
  unsigned first_tile[RegionBatch::kMost + 1];
};
static_assert(sizeof(RegionBatch) + sizeof(Tiling) + sizeof(void*) <= 4096);

SCN_HOST_DEVICE inline int misalignment(const char* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % kVectorBytes);
}

inline Tiling tiling_of(const RegionBatch& batch) {
  Tiling tiling{};
  for (int index = 0; index < batch.count; ++index) {
    const RegionBatch::Entry& entry = batch.entries[index];
    const std::uint64_t tiles = (misalignment(entry.address) + entry.bytes + kTileBytes - 1) / kTileBytes;
    tiling.first_tile[index + 1] = tiling.first_tile[index] + static_cast<unsigned>(tiles);
  }
  return tiling;
}

#define SCN_KERNELS(X) X(fill) X(verify) X(collect) X(spin) X(store)
#define SCN_ENUMERATOR(name) name,
enum class Kernel : std::uint8_t { SCN_KERNELS(SCN_ENUMERATOR) };
#undef SCN_ENUMERATOR
inline constexpr int kKernels = static_cast<int>(Kernel::store) + 1;

}  // namespace scn::nccl
