#include "scenarios/evidence/input/plain_data.hpp"

#include <charconv>

#include "scenarios/evidence/limits.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::evidence {

using ValueKind = PlainData::Value::Kind;

void PlainData::check_limits(std::size_t depth) const {
  if (values_ > limits::kDumpValues) {
    throw InputError(strformat("over the limit of {} values in a dump", limits::kDumpValues));
  }
  if (depth > limits::kDumpNesting) {
    throw InputError(strformat("nested deeper than the limit of {}", limits::kDumpNesting));
  }
}

PlainData::Value PlainData::make_container(ValueKind kind) {
  containers_.emplace_back();
  return {kind, 0, static_cast<std::int64_t>(containers_.size() - 1)};
}

void PlainData::spend(std::size_t effort) const {
  constexpr std::size_t kEffortPerValue = 100;
  effort_ += effort;
  if (effort_ > kEffortPerValue * values_ + texts_.size()) {
    throw InputError("it repeats shared values far more than a dump does");
  }
}

std::span<const PlainData::Value> PlainData::items(Value container) const {
  if (container.kind != ValueKind::list && container.kind != ValueKind::dict) return {};
  const std::vector<Value>& values = containers_[container.number];
  spend(values.size());
  return values;
}

std::string_view PlainData::text(Value value) const {
  if (value.kind != ValueKind::text) return {};
  spend(value.length / 16);
  return {texts_.data() + value.number, value.length};
}

PlainData::Value PlainData::at(Value dict, std::string_view key) const {
  if (dict.kind != ValueKind::dict) return {};
  const std::span<const Value> pairs = items(dict);
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i].length == key.size() && text(pairs[i]) == key) return pairs[i + 1];
  }
  return {};
}

std::int64_t PlainData::integer(Value value, std::int64_t fallback) const {
  if (value.kind == ValueKind::integer) return value.number;
  const std::string_view digits = text(value);
  std::from_chars(digits.data(), digits.data() + digits.size(), fallback);
  return fallback;
}

}  // namespace scn::evidence
