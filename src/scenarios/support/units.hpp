#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

// The parsers here throw InputError with the cause; the caller adds the place.
namespace scn {

using Duration = std::chrono::nanoseconds;
using Seconds = std::chrono::duration<double>;

struct Quantity {
  enum class Unit { none, multiple, bytes };  ///< 64, 64M, 64MiB
  std::int64_t value = 0;
  Unit unit = Unit::none;
};

/// K, M, G and T are powers of 1024, as in nccl-tests. KB and MB are refused as ambiguous.
Quantity parse_quantity(std::string_view text);

/// "100ms", "1.5s", "2min"; at most a week.
Duration parse_duration(std::string_view text);

/// "2.28" or "2.28.9" as NCCL's version code, 22809.
int parse_nccl_version(std::string_view text);

bool is_unit(std::string_view word);

std::string format_bytes(std::uint64_t bytes);   ///< rounded, for people: "1.5 GiB"
std::string format_duration(Duration duration);  ///< exact, for parse_duration: "1500ms"
std::string format_nccl_version(int code);
std::string format_utc(Duration since_1970);  ///< "2026-12-25T09:00:33Z"

}  // namespace scn
