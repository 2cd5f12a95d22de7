#include "runtime/backend/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace scn {
namespace {

constexpr Format kDouble{8, 52, true};

std::int64_t sign_extended(Format format, std::uint64_t bits) {
  return static_cast<std::int64_t>((bits ^ format.sign()) - format.sign());
}

/// float8e4m3 has no infinity, and spends its top exponent on numbers.
std::uint64_t largest_finite(DataType type, Format format) {
  return type == DataType::float8e4m3 ? format.sign() - 2 : format.sign() - (1ULL << format.mantissa) - 1;
}

double power_of_two(int exponent) { return std::bit_cast<double>(kDouble.power_of_two(exponent)); }

double small_float_to_number(DataType type, Format format, std::uint64_t bits) {
  const std::uint64_t magnitude = bits & (format.sign() - 1);
  const std::uint64_t fraction = bits & low_bits(format.mantissa);
  const auto field = static_cast<int>(magnitude >> format.mantissa);
  const std::uint64_t significand = field == 0 ? fraction : fraction | 1ULL << format.mantissa;
  double number =
      static_cast<double>(significand) * power_of_two(std::max(field, 1) - format.bias() - format.mantissa);
  if (magnitude > largest_finite(type, format)) {
    number = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
  }
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(number) | bits >> (format.bits() - 1) << 63U);
}

std::uint64_t number_to_small_float(DataType type, Format format, double number) {
  if (std::isnan(number)) return format.sign() - 1;
  const double magnitude = std::min(std::abs(number), power_of_two(format.bias() + 2));
  const auto field = static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> kDouble.mantissa);
  const int exponent = std::max(field - kDouble.bias(), 1 - format.bias());
  // Added to 2^52, a number is rounded to a whole one, which the mantissa then spells out.
  const double rounded =
      magnitude * power_of_two(format.mantissa - exponent) + power_of_two(kDouble.mantissa);
  const std::uint64_t significand = std::bit_cast<std::uint64_t>(rounded) & low_bits(kDouble.mantissa);
  // The significand's leading one, and any carry from rounding, add to the exponent field.
  const std::uint64_t bits = format.power_of_two(exponent - 1) + significand;
  const std::uint64_t limit = largest_finite(type, format) + (format.bytes == 1 ? 0 : 1);
  return std::min(bits, limit) | std::bit_cast<std::uint64_t>(number) >> 63U << (format.bits() - 1);
}

/// Replaces each element of `into` by `function` of it and its twin in `other`, both read as T.
template <class T, class Function>
void transform(void* into, const void* other, std::uint64_t count, Function function) {
  for (std::uint64_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    T left{};
    T right{};
    std::memcpy(&left, static_cast<char*>(into) + at, sizeof(T));
    std::memcpy(&right, static_cast<const char*>(other) + at, sizeof(T));
    left = static_cast<T>(function(left, right));
    std::memcpy(static_cast<char*>(into) + at, &left, sizeof(T));
  }
}

/// The type is a constant, and the conversions inlined, so that their shifts and masks are constants too.
template <class Bits, DataType kType, class Function>
[[gnu::flatten]] void transform_small_floats(void* into, const void* other, std::uint64_t count,
                                             Function function) {
  transform<Bits>(into, other, count, [=](std::uint64_t left, std::uint64_t right) {
    constexpr Format kFormat = format_of(kType);
    return number_to_small_float(
        kType, kFormat,
        function(small_float_to_number(kType, kFormat, left), small_float_to_number(kType, kFormat, right)));
  });
}

template <class Function>
void transform_floats(DataType type, void* into, const void* other, std::uint64_t count, Function function) {
  using enum DataType;
  switch (type) {
    case float8e4m3: return transform_small_floats<std::uint8_t, float8e4m3>(into, other, count, function);
    case float8e5m2: return transform_small_floats<std::uint8_t, float8e5m2>(into, other, count, function);
    case float16: return transform_small_floats<std::uint16_t, float16>(into, other, count, function);
    case bfloat16: return transform_small_floats<std::uint16_t, bfloat16>(into, other, count, function);
    case float32: return transform<float>(into, other, count, function);
    case float64: return transform<double>(into, other, count, function);
    // clang-format off
    case int8: case uint8: case int32: case uint32: case int64: case uint64: return;
      // clang-format on
  }
}

/// Unsigned throughout, so that overflow wraps as it does on the GPU.
template <class Function>
void transform_integers(Format format, void* into, const void* other, std::uint64_t count,
                        Function function) {
  switch (format.bytes) {
    case 1: return transform<std::uint8_t>(into, other, count, function);
    case 4: return transform<std::uint32_t>(into, other, count, function);
    default: return transform<std::uint64_t>(into, other, count, function);
  }
}

}  // namespace

double to_number(DataType type, std::uint64_t bits) {
  const Format format = format_of(type);
  if (type == DataType::float64) return std::bit_cast<double>(bits);
  if (format.is_float()) return small_float_to_number(type, format, bits);
  return format.is_signed ? static_cast<double>(sign_extended(format, bits)) : static_cast<double>(bits);
}

std::uint64_t to_bits(DataType type, double number) {
  if (type == DataType::float64) return std::bit_cast<std::uint64_t>(number);
  return number_to_small_float(type, format_of(type), number);
}

std::string format_element(DataType type, std::uint64_t bits) {
  const Format format = format_of(type);
  if (format.is_float()) {
    const int digits = format.bytes == 8 ? 17 : 9;
    return strformat("{:.{}g} (0x{:0{}x})", to_number(type, bits), digits, bits, 2 * format.bytes);
  }
  return format.is_signed ? std::to_string(sign_extended(format, bits)) : std::to_string(bits);
}

double mean_factor(DataType type, int ranks) {
  const double exact = 1.0 / ranks;
  return type == DataType::float64 ? exact : to_number(type, to_bits(type, static_cast<float>(exact)));
}

void Reducer::begin(void* elements, std::uint64_t count) const {
  const Format format = format_of(type_);
  if (reduction_ == Reduction::premul_sum && !format.is_float())
    transform_integers(format, elements, elements, count,
                       [](std::uint64_t value, std::uint64_t) { return 0 - value; });
  if (reduction_ < Reduction::avg || !format.is_float()) return;
  const double factor = reduction_ == Reduction::avg ? mean_factor(type_, ranks_) : -1;
  transform_floats(type_, elements, elements, count, [=](double value, double) { return value * factor; });
}

void Reducer::combine(void* into, const void* other, std::uint64_t count) const {
  const Format format = format_of(type_);
  const auto apply = [&](auto function) {
    if (format.is_float()) return transform_floats(type_, into, other, count, function);
    transform_integers(format, into, other, count, function);
  };
  if (reduction_ == Reduction::prod) return apply([](auto left, auto right) { return left * right; });
  if (reduction_ != Reduction::max && reduction_ != Reduction::min) {
    return apply([](auto left, auto right) { return left + right; });
  }
  apply([sign = format.sign(), largest = reduction_ == Reduction::max](auto left, auto right) {
    if constexpr (std::is_floating_point_v<decltype(left)>) {
      return (left > right) == largest ? left : right;
    } else {
      return ((left ^ sign) > (right ^ sign)) == largest ? left : right;
    }
  });
}

void Reducer::end(void* elements, std::uint64_t count) const {
  const Format format = format_of(type_);
  if (reduction_ != Reduction::avg || format.is_float()) return;
  transform_integers(format, elements, elements, count, [&](std::uint64_t sum, std::uint64_t) {
    return format.is_signed ? static_cast<std::uint64_t>(sign_extended(format, sum) / ranks_)
                            : sum / static_cast<std::uint64_t>(ranks_);
  });
}

}  // namespace scn
