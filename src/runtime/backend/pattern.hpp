#pragma once

#include <cstdint>

// Device code includes this file, so it is C++17 and uses no library.
#if defined(__CUDACC__) || defined(__HIP__)
#define SCN_HOST_DEVICE __host__ __device__
#else
#define SCN_HOST_DEVICE
#endif

namespace scn {

enum class DataType : std::uint8_t;
enum class Reduction : std::uint8_t;

SCN_HOST_DEVICE constexpr std::uint64_t low_bits(int count) {
  return count >= 64 ? ~0ULL : (1ULL << count) - 1;
}

/// How a type lays out its bits.
struct Format {
  std::uint8_t bytes = 1;
  std::uint8_t mantissa = 0;  ///< stored bits; 0 for an integer
  bool is_signed = false;

  [[nodiscard]] SCN_HOST_DEVICE constexpr int bits() const { return 8 * bytes; }
  [[nodiscard]] SCN_HOST_DEVICE constexpr bool is_float() const { return mantissa != 0; }
  [[nodiscard]] SCN_HOST_DEVICE constexpr std::uint64_t all() const { return low_bits(bits()); }
  [[nodiscard]] SCN_HOST_DEVICE constexpr std::uint64_t sign() const {
    return is_signed ? 1ULL << (bits() - 1) : 0;
  }
  [[nodiscard]] SCN_HOST_DEVICE constexpr int bias() const { return (1 << (bits() - mantissa - 2)) - 1; }
  /// The bits of the float 2^exponent, which must be normal.
  [[nodiscard]] SCN_HOST_DEVICE constexpr std::uint64_t power_of_two(int exponent) const {
    return static_cast<std::uint64_t>(exponent + bias()) << mantissa;
  }
};

/// How a rank's input follows from the result. contribution.hpp has the arithmetic.
enum class Recipe : std::uint8_t {
  result,
  wrapping_sum,
  wrapping_product,
  integer_mean,
  float_sum,
  float_product,
  float_mean,
  maximum,
  minimum
};

/// A recipe for the value of every element of a region.
///
/// The result is chosen first, as masked random bits, so that checking it costs the same for every type,
/// operator and number of ranks. The inputs of a reduction are derived from it.
struct Pattern {
  std::uint64_t seed = 0;
  std::uint64_t first = 0;       ///< where in the endless sequence the region starts, in elements
  std::uint64_t random = ~0ULL;  ///< the bits of each 8 bytes that vary
  std::uint64_t fixed = 0;       ///< the others
  std::uint64_t negative = 0;    ///< bits of one element that are set along with its top bit
  std::uint32_t ranks = 1;
  std::uint32_t rank = 0;
  std::int16_t scale = 0;  ///< the recipe's exponent
  Format format;
  DataType type{};
  Recipe recipe = Recipe::result;
  bool negated = false;   ///< an input of a sum that multiplies it by -1 first
  bool inverted = false;  ///< poison: every bit is wrong
};

SCN_HOST_DEVICE constexpr std::uint64_t scramble(std::uint64_t value) {
  value *= 0x9e3779b97f4a7c15ULL;
  value ^= value >> 32U;
  value *= 0xd6e8feb86659fd93ULL;
  return value ^ (value >> 32U);
}

/// A seed that is unrelated to `seed` and to those of other salts.
SCN_HOST_DEVICE constexpr std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t salt) {
  return scramble(scramble(seed + 1) ^ scramble(~salt));
}

/// Bytes 8 x `index` and on of the result's sequence.
SCN_HOST_DEVICE constexpr std::uint64_t result_word(const Pattern& pattern, std::uint64_t index) {
  std::uint64_t word = (scramble(pattern.seed + index) & pattern.random) | pattern.fixed;
  if (pattern.negative != 0) {
    const int bytes = pattern.format.bytes;
    const std::uint64_t lowest = bytes == 1 ? 0x0101010101010101ULL : bytes == 4 ? 0x100000001ULL : 1;
    word |= (word >> (8 * bytes - 1) & lowest) * pattern.negative;
  }
  return pattern.inverted ? ~word : word;
}

/// Eight bytes of the result, from byte `offset` of the region.
SCN_HOST_DEVICE constexpr std::uint64_t result_bytes(const Pattern& pattern, std::uint64_t offset) {
  const std::uint64_t at = pattern.first * pattern.format.bytes + offset;
  const auto shift = static_cast<unsigned>(at % 8 * 8);
  const std::uint64_t low = result_word(pattern, at / 8);
  return shift == 0 ? low : low >> shift | result_word(pattern, at / 8 + 1) << (64 - shift);
}

/// Element `index` of the region's result.
SCN_HOST_DEVICE constexpr std::uint64_t result_element(const Pattern& pattern, std::uint64_t index) {
  const std::uint64_t at = (pattern.first + index) * pattern.format.bytes;
  return result_word(pattern, at / 8) >> (at % 8 * 8) & pattern.format.all();
}

/// Any bits at all, for data that is only moved.
Pattern moved_pattern(DataType type, std::uint64_t seed);
/// What reducing the input_pattern() of every rank gives, bit for bit, in any order.
Pattern reduced_pattern(DataType type, Reduction reduction, int ranks, std::uint64_t seed);
Pattern input_pattern(DataType type, Reduction reduction, int ranks, int rank, std::uint64_t seed);

}  // namespace scn
