#include "scenarios/program/data_type.hpp"

#include <utility>

namespace scn {
namespace {

std::string without_nccl_prefix(std::string_view word) {
  const std::string lower = lowercase(word);
  return lower.starts_with("nccl") ? lower.substr(4) : lower;
}

}  // namespace

DataType parse_data_type(std::string_view word) {
  constexpr std::array<std::pair<std::string_view, DataType>, 11> kAliases{
      {{"char", DataType::int8},
       {"int", DataType::int32},
       {"half", DataType::float16},
       {"fp16", DataType::float16},
       {"float", DataType::float32},
       {"fp32", DataType::float32},
       {"double", DataType::float64},
       {"fp64", DataType::float64},
       {"bf16", DataType::bfloat16},
       {"f8e4m3", DataType::float8e4m3},
       {"f8e5m2", DataType::float8e5m2}}};
  const std::string name = without_nccl_prefix(word);
  for (const auto& [alias, type] : kAliases) {
    if (alias == name) return type;
  }
  return parse_enum<DataType>(name, "type");
}

Reduction parse_reduction(std::string_view word) {
  return parse_enum<Reduction>(without_nccl_prefix(word), "operator");
}

}  // namespace scn
