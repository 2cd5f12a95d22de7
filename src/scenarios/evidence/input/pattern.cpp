#include "scenarios/evidence/input/pattern.hpp"

#include <re2/re2.h>

#include <charconv>
#include <stdexcept>

#include "scenarios/program/limits.hpp"
#include "scenarios/support/text.hpp"

namespace scn::evidence {

std::int64_t Match::number(std::size_t group) const {
  std::int64_t value = -1;
  std::from_chars(groups.at(group).data(), groups.at(group).data() + groups.at(group).size(), value);
  return value;
}

int Match::rank(std::size_t group) const {
  const std::int64_t value = number(group);
  return value >= 0 && value < limits::kRanks ? static_cast<int>(value) : -1;
}

Pattern::Pattern(std::string_view expression)
    : expression_(std::make_shared<const RE2>(std::string(expression), RE2::Latin1)) {
  if (!expression_->ok()) throw std::logic_error(expression_->error());
}

Match Pattern::search(std::string_view text) const {
  const re2::StringPiece all(text.data(), text.size());
  Match match;
  std::array<re2::StringPiece, match.groups.size()> found;
  const int groups = expression_->NumberOfCapturingGroups() + 1;
  // Most texts do not match, and that is far quicker to tell with no groups.
  if (!expression_->Match(all, 0, all.size(), RE2::UNANCHORED, nullptr, 0)) return match;
  expression_->Match(all, 0, all.size(), RE2::UNANCHORED, found.data(), groups);
  for (int group = 0; group < groups; ++group)
    match.groups.at(group) = {found.at(group).data(), found.at(group).size()};
  match.rest = text.substr(match[0].data() + match[0].size() - text.data());
  return match;
}

std::string TextLine::place() const { return strformat("{}:{}", file, number); }

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 240;
  text = trim(text);
  return text.size() <= kLongest ? std::string(text) : std::string(text.substr(0, kLongest)) + "...";
}

}  // namespace scn::evidence
