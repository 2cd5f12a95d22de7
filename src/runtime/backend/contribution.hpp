#pragma once

#include "runtime/backend/pattern.hpp"

// Derives one rank's input from the chosen result of a reduction, such that no partial result of any subset
// of the ranks is rounded. The order of reduction and the width of the accumulator then cannot matter.
// Device code includes this file.
namespace scn {

/// One element on one rank. The roles rotate, so that any `ranks` elements in a row give each rank each role.
class Contribution {
 public:
  SCN_HOST_DEVICE Contribution(const Pattern& pattern, std::uint64_t index)
      : format_(pattern.format),
        scale_(pattern.scale),
        ranks_(pattern.ranks),
        role_((pattern.first + index + (pattern.seed >> 40U) + pattern.rank) % ranks_),
        result_(result_element(pattern, index)),
        noise_(scramble(~pattern.seed + pattern.first + index)) {}

  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t bits(Recipe recipe) const {
    switch (recipe) {
      case Recipe::result: break;
      case Recipe::wrapping_sum: return link(role_ + 1, result_) - link(role_, result_);
      case Recipe::wrapping_product: return (link(role_ + 1, result_) | 1U) * inverse(link(role_, 0) | 1U);
      case Recipe::integer_mean: return integer_mean();
      case Recipe::float_sum: return float_sum();
      case Recipe::float_product: return float_product();
      case Recipe::float_mean: return float_mean();
      case Recipe::maximum: return extreme(0);
      case Recipe::minimum: return extreme(format_.all());
    }
    return result_;
  }

 private:
  /// A chain of random numbers from 0 to `last`. Neighbouring roles share a link, which so cancels.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t link(std::uint64_t at, std::uint64_t last) const {
    return at == 0 ? 0 : at == ranks_ ? last : scramble(noise_ + at);
  }

  /// Of an odd number, modulo 2^64. Each round of Newton's method doubles the right bits.
  SCN_HOST_DEVICE static std::uint64_t inverse(std::uint64_t odd) {
    std::uint64_t result = odd;
    for (int round = 0; round < 5; ++round) result *= 2 - odd * result;
    return result;
  }

  /// This role's share of `total`. No share is negative, so no partial sum exceeds the total; none is zero
  /// if there is enough to go round.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t share(std::uint64_t total) const {
    const std::uint64_t even = total / ranks_;
    const std::uint64_t spread = even < low_bits(32) ? even : low_bits(32);
    const std::uint64_t taken = (link(role_ + 1, 0) >> 32U) * spread >> 32U;
    const std::uint64_t given = (link(role_, 0) >> 32U) * spread >> 32U;
    return even + (role_ < total - even * ranks_ ? 1 : 0) + taken - given;
  }

  /// NCCL sums, then divides towards zero. Half of the elements leave a remainder to test that; in the
  /// others the smallest loss changes the quotient.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t integer_mean() const {
    const bool negative = (result_ & format_.sign()) != 0;
    const std::uint64_t exact = (negative ? (0 - result_) & format_.all() : result_) * ranks_;
    const std::uint64_t room = (negative ? format_.sign() : format_.all() ^ format_.sign()) - exact;
    const std::uint64_t remainder = (noise_ & 1U) * ((noise_ >> 32U) * ranks_ >> 32U);
    const std::uint64_t part = share(exact + (remainder < room ? remainder : room));
    return negative ? 0 - part : part;
  }

  /// Whole numbers that add up to the result's significand.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t float_sum() const {
    const std::uint64_t fraction = low_bits(format_.mantissa);
    const std::uint64_t part = share((result_ & fraction) + fraction + 1);
    if (part == 0) return 0;
#ifdef __CUDA_ARCH__
    const int top = 63 - __clzll(static_cast<long long>(part));
#else
    const int top = 63 - __builtin_clzll(part);
#endif
    return (result_ & format_.sign()) | format_.power_of_two(top) |
           (part << (format_.mantissa - top) & fraction);
  }

  /// One role carries the mantissa. Up to ten double and halve in turn, which float8e4m3 just has room for.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t float_product() const {
    const std::uint64_t scalers = ranks_ <= 10 ? ranks_ - 1 : 10;
    const std::uint64_t sign = (link(role_ + 1, result_) ^ link(role_, result_)) & format_.sign();
    if (role_ == 0) return sign | ((result_ & ~format_.sign()) - (scalers % 2 << format_.mantissa));
    return sign | format_.power_of_two(role_ > scalers ? 0 : role_ % 2 == 1 ? 1 : -1);
  }

  /// NCCL multiplies each input by a rounded 1/ranks. Only powers of two survive that, and only two equal
  /// ones add up exactly afterwards.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t float_mean() const {
    if (role_ > 1 || result_ == 0) return 0;
    const auto exponent = static_cast<int>((result_ & ~format_.sign()) >> format_.mantissa) - format_.bias();
    return (result_ & format_.sign()) | format_.power_of_two(exponent - scale_ - 1);
  }

  /// One role holds the result, and the others any finite value that loses to it.
  [[nodiscard]] SCN_HOST_DEVICE std::uint64_t extreme(std::uint64_t reverse) const {
    const std::uint64_t sign = format_.sign();
    const bool negative_float = format_.is_float() && (result_ & sign) != 0;
    const std::uint64_t winner = result_ ^ (negative_float ? format_.all() : sign) ^ reverse;
    const std::uint64_t worst = format_.is_float() ? 1ULL << format_.mantissa : 0;
    if (role_ == 0 || winner == worst) return result_;
    const std::uint64_t loser = (worst + link(role_, 0) % (winner - worst)) ^ reverse;
    return loser ^ (format_.is_float() && (loser & sign) == 0 ? format_.all() : sign);
  }

  Format format_;
  int scale_;
  std::uint64_t ranks_;
  std::uint64_t role_;
  std::uint64_t result_;
  std::uint64_t noise_;
};

/// Element `index` of a region, whatever its recipe.
SCN_HOST_DEVICE inline std::uint64_t element_of(const Pattern& pattern, std::uint64_t index) {
  if (pattern.recipe == Recipe::result) return result_element(pattern, index);
  std::uint64_t bits = Contribution(pattern, index).bits(pattern.recipe);
  if (pattern.negated) bits = pattern.format.is_float() ? bits ^ pattern.format.sign() : 0 - bits;
  return bits & pattern.format.all();
}

}  // namespace scn
