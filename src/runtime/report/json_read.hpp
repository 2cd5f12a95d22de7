#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runtime/report/result.hpp"

// Both functions throw InputError, naming the file, the place in it and the cause.
namespace scn {

/// A report past any of these is refused.
namespace limits {
inline constexpr std::size_t kReportBytes = 128U << 20U;
inline constexpr std::size_t kReportNesting = 32;
inline constexpr std::size_t kReportValues = 4'000'000;
}  // namespace limits

/// The inverse of format_json, for UTF-8 or UTF-16 with any line ends. Unknown fields are ignored.
Report parse_report(std::string_view bytes, const std::string& name);

/// The file may be gzipped. "-" is standard input.
Report read_report(const std::string& path);

}  // namespace scn
