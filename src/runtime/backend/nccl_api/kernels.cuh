#pragma once

#include "runtime/backend/contribution.hpp"
#include "runtime/backend/nccl_api/kernels.hpp"

// Our kernels, for NVIDIA's GPUs and AMD's. One file of each backend includes this.
namespace scn::nccl {

struct Tile {
  __device__ Tile(const RegionBatch& batch, const Tiling& tiling) {
    for (int past = batch.count; past - region > 1;) {
      const int middle = (region + past) / 2;
      if (blockIdx.x < tiling.first_tile[middle]) {
        past = middle;
      } else {
        region = middle;
      }
    }
    const RegionBatch::Entry& entry = batch.entries[region];
    pattern = entry.pattern;
    offset = static_cast<std::int64_t>(blockIdx.x - tiling.first_tile[region]) * kTileBytes -
             misalignment(entry.address);
    address = entry.address + offset;
    const std::int64_t rest = static_cast<std::int64_t>(entry.bytes) - offset;
    begin = offset < 0 ? static_cast<int>(-offset) : 0;
    end = rest < kTileBytes ? static_cast<int>(rest) : kTileBytes;
    const std::int64_t in_sequence = static_cast<std::int64_t>(pattern.first * pattern.format.bytes) + offset;
    first_word = static_cast<std::uint64_t>(in_sequence >> 3);
    shift = static_cast<int>(in_sequence & 7) * 8;
  }

  __device__ static int vector_at(int row) {
    return row * kRowBytes + static_cast<int>(threadIdx.x) * kVectorBytes;
  }
  __device__ bool holds_vector(int at) const { return at >= begin && at + kVectorBytes <= end; }
  __device__ ulonglong2& vector(int at) const { return *reinterpret_cast<ulonglong2*>(address + at); }
  __device__ ulonglong2 expected_vector(int at) const {
    const std::uint64_t word = first_word + static_cast<unsigned>(at) / 8;
    const ulonglong2 aligned{result_word(pattern, word), result_word(pattern, word + 1)};
    if (shift == 0) return aligned;
    return {aligned.x >> shift | aligned.y << (64 - shift),
            aligned.y >> shift | result_word(pattern, word + 2) << (64 - shift)};
  }

  /// Most tiles are. Telling the compiler so leaves few enough instructions to keep up with memory.
  __device__ bool is_plain() const {
    return end - begin == kTileBytes && shift == 0 && pattern.negative == 0 && !pattern.inverted;
  }
  __device__ Tile as_plain() const {
    Tile plain = *this;
    plain.begin = plain.shift = 0;
    plain.end = kTileBytes;
    plain.pattern.negative = 0;
    plain.pattern.inverted = false;
    return plain;
  }
  __device__ std::uint64_t index_at(int at) const {
    return static_cast<std::uint64_t>(offset + at) >> (__ffs(pattern.format.bytes) - 1);
  }

  int region = 0;
  Pattern pattern;
  char* address;
  std::int64_t offset;  ///< of `address` in the region
  int begin;            ///< the bytes from `address` that belong to the region
  int end;
  std::uint64_t first_word;  ///< `address` is `shift` bits into this word of the pattern
  int shift;
};

__device__ std::uint64_t load_element(const char* address, int bytes) {
  if (bytes == 1) return *reinterpret_cast<const std::uint8_t*>(address);
  if (bytes == 2) return *reinterpret_cast<const std::uint16_t*>(address);
  if (bytes == 4) return *reinterpret_cast<const std::uint32_t*>(address);
  return *reinterpret_cast<const std::uint64_t*>(address);
}

__device__ void store_element(char* address, int bytes, std::uint64_t bits) {
  if (bytes == 1) *reinterpret_cast<std::uint8_t*>(address) = bits;
  if (bytes == 2) *reinterpret_cast<std::uint16_t*>(address) = bits;
  if (bytes == 4) *reinterpret_cast<std::uint32_t*>(address) = bits;
  if (bytes == 8) *reinterpret_cast<std::uint64_t*>(address) = bits;
}

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    scn_fill(const RegionBatch batch, const Tiling tiling) {
  const Tile tile(batch, tiling);
  if (tile.pattern.recipe == Recipe::result && tile.end - tile.begin == kTileBytes) {
    for (int row = 0; row < kVectorsPerThread; ++row) {
      tile.vector(Tile::vector_at(row)) = tile.expected_vector(Tile::vector_at(row));
    }
    return;
  }
  const int size = tile.pattern.format.bytes;
#pragma unroll 1
  for (int at = tile.begin + static_cast<int>(threadIdx.x) * size; at < tile.end;
       at += kBlockThreads * size) {
    store_element(tile.address + at, size, element_of(tile.pattern, tile.index_at(at)));
  }
}

/// The slow way, for a vector that is wrong or that straddles an end of the region.
__device__ void check_elements(const Tile& tile, int vector_at, Tally& tally) {
  const int size = tile.pattern.format.bytes;
#pragma unroll 1
  for (int at = max(vector_at, tile.begin); at < min(vector_at + kVectorBytes, tile.end); at += size) {
    const std::uint64_t index = tile.index_at(at);
    if (load_element(tile.address + at, size) == result_element(tile.pattern, index)) continue;
    if (tally.wrong++ == 0) tally.index = ~index;
  }
}

/// A bit for each of this thread's vectors that is wrong, or not wholly inside the region.
__device__ __forceinline__ unsigned compare_vectors(const Tile& tile) {
  // All of the loads are in flight before the first is needed.
  ulonglong2 actual[kVectorsPerThread] = {};
#pragma unroll
  for (int row = 0; row < kVectorsPerThread; ++row) {
    if (tile.holds_vector(Tile::vector_at(row))) actual[row] = tile.vector(Tile::vector_at(row));
  }
  unsigned doubtful_rows = 0;
#pragma unroll
  for (int row = 0; row < kVectorsPerThread; ++row) {
    const ulonglong2 expected = tile.expected_vector(Tile::vector_at(row));
    const bool same = ((actual[row].x ^ expected.x) | (actual[row].y ^ expected.y)) == 0;
    if (!same || !tile.holds_vector(Tile::vector_at(row))) doubtful_rows |= 1U << row;
  }
  return doubtful_rows;
}

/// For results, not the inputs of a reduction. The tallies must be clean.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 4)
    scn_verify(const RegionBatch batch, const Tiling tiling, Tally* tallies) {
  const Tile tile(batch, tiling);
  unsigned doubtful_rows = tile.is_plain() ? compare_vectors(tile.as_plain()) : compare_vectors(tile);
  Tally tally{};
  for (; doubtful_rows != 0; doubtful_rows &= doubtful_rows - 1) {
    check_elements(tile, Tile::vector_at(__ffs(static_cast<int>(doubtful_rows)) - 1), tally);
  }
  if (tally.wrong == 0) return;
  atomicAdd(&tallies[tile.region].wrong, tally.wrong);
  atomicMax(&tallies[tile.region].index, tally.index);
}

/// Moves the tallies to pinned memory, and cleans them.
/// A kernel of our own, since CUDA's memset and copy may load theirs on first use, and that synchronises.
extern "C" __global__ void scn_collect(const RegionBatch batch, Tally* working, Tally* found) {
  const auto region = static_cast<int>(threadIdx.x);
  Tally tally = working[region];
  working[region] = {};
  if (region >= batch.count) return;
  if (tally.wrong != 0) {
    const int size = batch.entries[region].pattern.format.bytes;
    tally.index = ~tally.index;
    tally.actual = load_element(batch.entries[region].address + tally.index * size, size);
  }
  found[region] = tally;
}

__device__ std::uint64_t nanoseconds_now() {
#if defined(__gfx942__) || defined(__gfx950__)
  return __builtin_amdgcn_s_memrealtime() * 10;  // it counts at 100 MHz
#elif defined(__HIP__)
  return __builtin_amdgcn_s_memrealtime() * 40;  // and at 25 MHz on the earlier Instinct GPUs
#else
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#endif
}

/// Ends once the word, if there is one, is not zero; at the latest, after the time.
extern "C" __global__ void scn_spin(const volatile std::uint32_t* word, std::uint64_t nanoseconds) {
  const std::uint64_t start = nanoseconds_now();
  while ((word == nullptr || *word == 0) && nanoseconds_now() - start < nanoseconds) {
  }
}

extern "C" __global__ void scn_store(volatile std::uint32_t* word, std::uint32_t value) {
  *word = value;
  __threadfence_system();
}

}  // namespace scn::nccl
