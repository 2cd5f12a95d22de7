#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

// An enum gets its spellings by declaring, beside itself, `constexpr auto enum_names(TheEnum)`.
namespace scn {

template <class... Words>
constexpr auto spellings(Words... words) {
  return std::array<std::string_view, sizeof...(Words)>{words...};
}

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_names(value).at(static_cast<std::size_t>(value));
}

template <class Enum>
constexpr std::optional<Enum> enum_named(std::string_view name) {
  constexpr auto kNames = enum_names(Enum{});
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (kNames.at(i) == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

/// Throws InputError, listing the choices. `what` names the kind of word, such as "layout".
template <class Enum>
Enum parse_enum(std::string_view name, std::string_view what) {
  if (const auto value = enum_named<Enum>(name)) return *value;
  constexpr auto kNames = enum_names(Enum{});
  throw InputError(
      strformat("unknown {} '{}' (one of {}){}", what, name, join(kNames, ", "), suggestion(name, kNames)));
}

}  // namespace scn
