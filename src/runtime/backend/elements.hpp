#pragma once

#include <string>

#include "runtime/backend/pattern.hpp"
#include "scenarios/program/data_type.hpp"

// Elements of every type on the host, and NCCL's arithmetic on them.
namespace scn {

constexpr Format format_of(DataType type) {
  constexpr std::array<std::uint8_t, 12> kMantissa{0, 0, 0, 0, 0, 0, 10, 23, 52, 7, 3, 2};
  const bool is_unsigned = type == DataType::uint8 || type == DataType::uint32 || type == DataType::uint64;
  return {static_cast<std::uint8_t>(size_of(type)), kMantissa.at(static_cast<std::size_t>(type)),
          !is_unsigned};
}

/// An element's bits are the low ones. Integers past 2^53 are rounded.
double to_number(DataType type, std::uint64_t bits);
/// For floating-point types. Rounds to nearest even; the 8-bit ones saturate, as in NCCL.
std::uint64_t to_bits(DataType type, double number);
/// The value, followed for a float by its bits.
std::string format_element(DataType type, std::uint64_t bits);

/// 1/ranks as NCCL rounds it for a floating-point average.
double mean_factor(DataType type, int ranks);

/// A reduction in host memory: begin on each rank's input, combine them in any order, then end.
class Reducer {
 public:
  Reducer(DataType type, Reduction reduction, int ranks)
      : type_(type), reduction_(reduction), ranks_(ranks) {}

  /// Scales the inputs of a floating-point average, and otherwise does nothing.
  void begin(void* elements, std::uint64_t count) const;
  void combine(void* into, const void* other, std::uint64_t count) const;
  /// Divides the sums of an integer average, and otherwise does nothing.
  void end(void* elements, std::uint64_t count) const;

 private:
  DataType type_;
  Reduction reduction_;
  int ranks_;
};

}  // namespace scn
