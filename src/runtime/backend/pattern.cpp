#include "runtime/backend/pattern.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/backend/elements.hpp"

namespace scn {
namespace {

/// Sets the bits of every element that vary, and the value of the others.
void shape(Pattern& pattern, std::uint64_t random, std::uint64_t fixed) {
  const std::uint64_t every_element = ~0ULL / pattern.format.all();
  pattern.random = random * every_element;
  pattern.fixed = fixed * every_element;
}

void shape_float(Pattern& pattern, int exponent) {
  const Format format = pattern.format;
  shape(pattern, format.sign() | low_bits(format.mantissa), format.power_of_two(exponent));
}

int log2_rounded_up(std::uint32_t ranks) { return static_cast<int>(std::bit_width(ranks - 1)); }

/// Small enough that the sum behind it does not overflow.
Recipe shape_integer_mean(Pattern& pattern) {
  const Format format = pattern.format;
  const int free_bits = format.bits() - (format.is_signed ? 1 : 0) - log2_rounded_up(pattern.ranks);
  shape(pattern, free_bits < 0 ? 0 : format.sign() | low_bits(free_bits), 0);
  if (format.is_signed && free_bits >= 0) pattern.negative = format.all() & ~low_bits(free_bits);
  return Recipe::integer_mean;
}

Recipe shape_float_mean(Pattern& pattern) {
  const Format format = pattern.format;
  constexpr std::uint32_t kSmallestNormalReciprocal = 64;  // in float8e4m3
  if (std::has_single_bit(pattern.ranks) && pattern.ranks <= kSmallestNormalReciprocal) {
    shape_float(pattern, format.mantissa - log2_rounded_up(pattern.ranks));
    return Recipe::float_sum;
  }
  const double factor = mean_factor(pattern.type, static_cast<int>(pattern.ranks));
  if (factor == 0) {
    shape(pattern, 0, 0);
    return Recipe::float_mean;
  }
  // The factor times one of four powers of two, each at least 2 and giving a normal number.
  pattern.scale = static_cast<std::int16_t>(std::ilogb(factor));
  const int lowest_field = (std::max(pattern.scale + 1 + format.bias(), 1) + 3) / 4 * 4;
  const double lowest = std::ldexp(factor, lowest_field - format.bias() - pattern.scale);
  shape(pattern, format.sign() | 3ULL << format.mantissa, to_bits(pattern.type, lowest));
  return Recipe::float_mean;
}

/// Narrows the results to those that exact inputs exist for.
Recipe shape_result(Pattern& pattern, Reduction reduction) {
  const bool is_float = pattern.format.is_float();
  if (is_float) shape_float(pattern, reduction == Reduction::prod ? 2 : pattern.format.mantissa);
  if (!is_float && reduction == Reduction::prod) shape(pattern, pattern.format.all(), 1);
  switch (reduction) {
    case Reduction::premul_sum: pattern.negated = true; [[fallthrough]];
    case Reduction::sum: return is_float ? Recipe::float_sum : Recipe::wrapping_sum;
    case Reduction::prod: return is_float ? Recipe::float_product : Recipe::wrapping_product;
    case Reduction::max: return Recipe::maximum;
    case Reduction::min: return Recipe::minimum;
    case Reduction::avg: break;
  }
  return is_float ? shape_float_mean(pattern) : shape_integer_mean(pattern);
}

}  // namespace

Pattern moved_pattern(DataType type, std::uint64_t seed) {
  return {.seed = derive_seed(seed, 0), .format = format_of(type), .type = type};
}

Pattern input_pattern(DataType type, Reduction reduction, int ranks, int rank, std::uint64_t seed) {
  Pattern pattern = moved_pattern(type, seed);
  pattern.ranks = static_cast<std::uint32_t>(ranks);
  pattern.rank = static_cast<std::uint32_t>(rank);
  pattern.recipe = shape_result(pattern, reduction);
  return pattern;
}

Pattern reduced_pattern(DataType type, Reduction reduction, int ranks, std::uint64_t seed) {
  Pattern pattern = input_pattern(type, reduction, ranks, 0, seed);
  pattern.recipe = Recipe::result;
  return pattern;
}

}  // namespace scn
