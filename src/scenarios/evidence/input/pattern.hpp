#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace scn::evidence {

/// What a Pattern found. Its views point into the text that was searched. Group 0 is the whole match.
struct Match {
  std::array<std::string_view, 8> groups;
  std::string_view rest;  ///< the text after the match

  explicit operator bool() const { return groups[0].data() != nullptr; }
  std::string_view operator[](std::size_t group) const { return groups.at(group); }
  /// -1 if the group took no part, or holds no number that fits.
  [[nodiscard]] std::int64_t number(std::size_t group) const;
  /// -1 also for a number that is over the limit on ranks.
  [[nodiscard]] int rank(std::size_t group) const;
};

/// A regular expression in RE2's syntax, over bytes. A search takes time in proportion to the text.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);
  [[nodiscard]] Match search(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> expression_;
};

/// A line of a text file.
struct TextLine {
  std::string_view file;
  std::uint64_t number = 0;
  std::string_view text;

  /// "file:number"
  [[nodiscard]] std::string place() const;
};

/// The start of a user's text, short enough to quote.
std::string excerpt(std::string_view text);

}  // namespace scn::evidence
