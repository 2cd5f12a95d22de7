#pragma once

#include <cstdint>

#include "scenarios/support/enum_names.hpp"

namespace scn {

/// Numbered as ncclDataType_t.
enum class DataType : std::uint8_t {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  float8e4m3,
  float8e5m2
};
constexpr auto enum_names(DataType /*tag*/) {
  return spellings("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64",
                   "bfloat16", "float8e4m3", "float8e5m2");
}

/// Numbered as ncclRedOp_t, except for the last.
/// ncclRedOpCreatePreMulSum makes that one, with a factor of -1.
enum class Reduction : std::uint8_t { sum, prod, max, min, avg, premul_sum };
constexpr auto enum_names(Reduction /*tag*/) {
  return spellings("sum", "prod", "max", "min", "avg", "premul_sum");
}

/// The bits of -1 in that type, at the low end.
constexpr std::uint64_t minus_one(DataType type) {
  constexpr std::array<std::uint64_t, 6> kFloats{0xbc00, 0xbf800000, 0xbff0000000000000, 0xbf80, 0xb8, 0xbc};
  if (type < DataType::float16) return UINT64_MAX;
  return kFloats.at(static_cast<std::size_t>(type) - static_cast<std::size_t>(DataType::float16));
}

constexpr std::uint64_t size_of(DataType type) {
  constexpr std::array<std::uint8_t, 12> kBytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kBytes.at(static_cast<std::size_t>(type));
}

/// These also take NCCL's spellings, such as ncclFloat, half and ncclSum. They throw InputError.
DataType parse_data_type(std::string_view word);
Reduction parse_reduction(std::string_view word);

}  // namespace scn
