#pragma once

#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace scn {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, compiled once: Debian ships no static libfmt, and its header-only mode is slow to build.
template <class... Args>
std::string strformat(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);
/// With its first letter in upper case.
std::string capitalised(std::string text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string joined;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) joined += separator;
    joined += part;
    first = false;
  }
  return joined;
}

/// "a", "a and b", "a, b and c".
std::string join_with_and(std::span<const std::string_view> parts);

/// Replaces control characters and invalid UTF-8 with '?', so that foreign text cannot drive a terminal.
/// Newlines and tabs stay.
std::string printable(std::string_view text);

/// The width of files and pipes, which have none of their own.
inline constexpr std::size_t kPageWidth = 100;

/// The columns of the terminal on standard output, or kPageWidth if that is no terminal.
std::size_t output_width();

/// Breaks each line of `text` between words, so that it fits in `width` columns. Every line of the result is
/// indented and ends in a newline. A line that continues another is indented by `hanging` more.
std::string wrap(std::string_view text, std::size_t indent, std::size_t width = output_width(),
                 std::size_t hanging = 0);

/// "; did you mean 'x'?" when one candidate is close to `word`, otherwise nothing.
std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);

/// "0..3,7". Runs past `max_runs` become "and N more"; 0 keeps them all.
std::string rank_ranges(std::vector<int> ranks, std::size_t max_runs = 6);

/// "rank 2" or "ranks 0..3,7".
std::string name_ranks(const std::vector<int>& ranks);

/// "1 rank", "2 ranks".
std::string counted(std::size_t count, std::string_view noun);

/// `*` matches any run of characters, `/` included; `?` matches one.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace scn
