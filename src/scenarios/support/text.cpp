#define FMT_HEADER_ONLY
#include "scenarios/support/text.hpp"

#include <fmt/format.h>

#include <fnmatch.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <algorithm>
#include <boost/locale/utf.hpp>
#include <locale>
#include <numeric>

namespace scn {
namespace {

const std::ctype<char>& ascii() { return std::use_facet<std::ctype<char>>(std::locale::classic()); }

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> before(to.size() + 1);
  std::vector<std::size_t> above(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    before.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

/// Length of the printable UTF-8 character that starts `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto* end = text.begin();
  const char32_t code = boost::locale::utf::utf_traits<char>::decode(end, text.end());
  const bool control = code < 0x20 ? code != '\n' && code != '\t' : code >= 0x7f && code < 0xa0;
  const bool invalid = code > 0x10ffff || code == 0xfffe || code == 0xffff;
  return control || invalid ? 0 : static_cast<std::size_t>(end - text.begin());
}

}  // namespace

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  ascii().tolower(result.data(), result.data() + result.size());
  return result;
}

std::string uppercase(std::string_view text) {
  std::string result(text);
  ascii().toupper(result.data(), result.data() + result.size());
  return result;
}

std::string capitalised(std::string text) { return text.replace(0, 1, uppercase(text.substr(0, 1))); }

std::string join_with_and(std::span<const std::string_view> parts) {
  if (parts.size() < 2) return join(parts, "");
  return strformat("{} and {}", join(parts.first(parts.size() - 1), ", "), parts.back());
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const auto first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return text.substr(text.size());
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length == 0 ? "?" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::size_t output_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kPageWidth;
}

std::string wrap(std::string_view text, std::size_t indent, std::size_t width, std::size_t hanging) {
  std::string result;
  for (std::string_view rest : split(text, '\n')) {
    for (std::size_t margin = rest.empty() ? 0 : indent;; margin = indent + hanging) {
      const std::size_t room = width - std::min(margin, width);
      std::size_t end = rest.size() <= room ? rest.size() : rest.rfind(' ', room);
      // A word that is longer than a line stays whole.
      if (end == std::string_view::npos || end < rest.find_first_not_of(' '))
        end = std::min(rest.find(' ', rest.find_first_not_of(' ')), rest.size());
      const std::string_view line = rest.substr(0, end);
      result += strformat("{:{}}{}\n", "", margin, line.substr(0, line.find_last_not_of(' ') + 1));
      rest = trim(rest.substr(end));
      if (rest.empty()) break;
    }
  }
  return result;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr std::size_t kLongestWord = 100;
  if (word.size() > kLongestWord) return {};
  std::string_view best;
  std::size_t best_distance = std::max<std::size_t>(1, (word.size() + 1) / 3) + 1;
  for (const auto candidate : candidates) {
    const std::size_t distance = edit_distance(word, candidate);
    if (distance < best_distance)
      best_distance = distance;
    else if (word.size() < 4 || !contains(candidate, word) || !best.empty())
      continue;
    best = candidate;
  }
  return best.empty() ? "" : strformat("; did you mean '{}'?", best);
}

std::string rank_ranges(std::vector<int> ranks, std::size_t max_runs) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < ranks.size();) {
    if (max_runs != 0 && runs.size() == max_runs) {
      return strformat("{} and {} more", join(runs, ","), ranks.size() - first);
    }
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(last == first ? std::to_string(ranks[first])
                                 : strformat("{}..{}", ranks[first], ranks[last]));
    first = last + 1;
  }
  return join(runs, ",");
}

std::string name_ranks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + rank_ranges(ranks);
}

std::string counted(std::size_t count, std::string_view noun) {
  return strformat("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  // The brackets in the name of a matrix case are literal, and so is a backslash.
  std::string escaped;
  for (const char c : pattern) escaped += c == '[' || c == '\\' ? std::string{'[', c, ']'} : std::string{c};
  return fnmatch(escaped.c_str(), std::string(text).c_str(), FNM_NOESCAPE) == 0;
}

}  // namespace scn
