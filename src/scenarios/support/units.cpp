#include "scenarios/support/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <iomanip>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
namespace {

struct TimeUnit {
  std::string_view name;
  std::int64_t nanoseconds;
};
constexpr std::array<TimeUnit, 7> kTimeUnits{{{"h", 3'600'000'000'000},
                                              {"min", 60'000'000'000},
                                              {"s", 1'000'000'000},
                                              {"ms", 1'000'000},
                                              {"us", 1'000},
                                              {"ns", 1},
                                              {"m", 60'000'000'000}}};
constexpr std::string_view kMultiples = "kmgt";

struct Number {
  long double value;  // holds every 64-bit integer exactly
  std::string suffix;
};

Number split_number(std::string_view text) {
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
  const std::string suffix = lowercase(trim(text.substr(digits.size())));
  if (digits.empty() || digits == "." || std::ranges::count(digits, '.') > 1) {
    throw InputError(strformat("'{}' is not a number of zero or more", text));
  }
  if (suffix.starts_with(',')) {
    throw InputError(
        strformat("the comma in '{}' is ambiguous; write digits alone, with '.' for decimals", text));
  }
  return {std::strtold(digits.c_str(), nullptr), suffix};
}

const TimeUnit* time_unit(std::string_view name) {
  if (name == "\u00b5s" || name == "\u03bcs") name = "us";
  const auto* found = std::ranges::find_if(kTimeUnits, [&](auto u) { return u.name == name; });
  return found == kTimeUnits.end() ? nullptr : found;
}

bool is_multiple(std::string_view suffix) {
  if (suffix.empty() || kMultiples.find(suffix[0]) == std::string_view::npos) return false;
  suffix.remove_prefix(1);
  return suffix.empty() || suffix == "i" || suffix == "ib" || suffix == "b";
}

}  // namespace

Quantity parse_quantity(std::string_view text) {
  auto [value, suffix] = split_number(text);
  Quantity::Unit unit = Quantity::Unit::none;
  if (is_multiple(suffix)) {
    if (suffix.substr(1) == "b") {
      throw InputError(strformat("'{}' could mean powers of 1000 or of 1024; write {}iB, or bytes with B",
                                 text, uppercase(suffix.substr(0, 1))));
    }
    value = std::ldexp(value, 10 * static_cast<int>(kMultiples.find(suffix[0]) + 1));
    unit = suffix.ends_with('b') ? Quantity::Unit::bytes : Quantity::Unit::multiple;
  } else if (suffix == "b") {
    unit = Quantity::Unit::bytes;
  } else if (!suffix.empty()) {
    throw InputError(strformat("'{}' has an unknown unit (B, KiB, MiB, GiB, or K, M, G)", text));
  } else if (text.find('.') != std::string_view::npos) {
    throw InputError(strformat("'{}' is not a whole number; write digits alone", text));
  }
  if (value > 0x1p60L) throw InputError(strformat("'{}' is too large", text));
  if (value != std::floor(value)) throw InputError(strformat("'{}' is not a whole number", text));
  return {static_cast<std::int64_t>(value), unit};
}

Duration parse_duration(std::string_view text) {
  const auto [value, suffix] = split_number(text);
  const TimeUnit* unit = time_unit(suffix);
  if (unit == nullptr) {
    if (value == 0 && suffix.empty()) return {};
    throw InputError(strformat("the time '{}' needs a unit: us, ms, s, min or h", text));
  }
  const long double nanoseconds = value * unit->nanoseconds;
  if (nanoseconds > Duration(std::chrono::weeks(1)).count()) {
    throw InputError(strformat("the time '{}' is over the limit of a week", text));
  }
  return Duration(std::llround(nanoseconds));
}

int parse_nccl_version(std::string_view text) {
  const auto parts = split(text, '.');
  int code = 0;
  bool valid = parts.size() == 2 || parts.size() == 3;
  for (std::size_t i = 0; valid && i < 3; ++i) {
    unsigned part = 0;
    if (i < parts.size()) {
      const auto [end, error] = std::from_chars(parts[i].begin(), parts[i].end(), part);
      valid = error == std::errc() && end == parts[i].end() && part < 100;
    }
    if (valid) code = code * 100 + static_cast<int>(part);
  }
  if (!valid) throw InputError(strformat("'{}' is not an NCCL version such as 2.27 or 2.27.3", text));
  return code;
}

bool is_unit(std::string_view word) {
  const std::string lower = lowercase(word);
  return lower == "b" || is_multiple(lower) || time_unit(lower) != nullptr;
}

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return strformat("{:.{}f} {}", value, value == std::floor(value) ? 0 : 1, kNames.at(unit));
}

std::string format_duration(Duration duration) {
  const auto* unit = std::find_if(kTimeUnits.begin() + 2, kTimeUnits.end(),
                                  [&](auto u) { return duration.count() % u.nanoseconds == 0; });
  return strformat("{}{}", duration.count() / unit->nanoseconds, unit->name);
}

std::string format_nccl_version(int code) {
  return strformat("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

std::string format_utc(Duration since_1970) {
  const std::time_t time = std::chrono::duration_cast<std::chrono::seconds>(since_1970).count();
  std::tm utc{};
  return (std::ostringstream() << std::put_time(gmtime_r(&time, &utc), "%FT%TZ")).str();
}

}  // namespace scn
