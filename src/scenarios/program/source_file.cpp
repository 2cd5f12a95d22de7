#include "scenarios/program/source_file.hpp"

#include <algorithm>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

SourceFile::SourceFile(std::string name, std::string text) : name_(std::move(name)), text_(std::move(text)) {
  if (!text_.ends_with('\n')) text_ += '\n';
  starts_.push_back(0);
  for (std::uint32_t at = 0; at < text_.size(); ++at) {
    if (text_[at] == '\n') starts_.push_back(at + 1);
  }
}

std::string_view SourceFile::line(std::uint32_t number) const {
  if (number == 0 || number > line_count()) return {};
  return std::string_view(text_).substr(starts_[number - 1], starts_[number] - starts_[number - 1] - 1);
}

void SourceFile::fail(SourceLocation place, std::string_view message) const {
  throw error_at(place, message);
}

InputError SourceFile::error_at(SourceLocation place, std::string_view message) const {
  constexpr std::size_t kContext = 80;
  constexpr std::size_t kLongestMessage = 400;
  const std::string_view whole = line(place.line);
  const std::size_t at = std::min<std::size_t>(
      whole.size(), place.column == 0 ? trim(whole).data() - whole.data() : place.column - 1);
  const std::size_t from = at > kContext ? at - kContext : 0;
  std::string shown = printable(whole.substr(from, 2 * kContext));
  std::ranges::replace(shown, '\t', ' ');
  const auto characters = [](std::string_view text) {
    return static_cast<std::size_t>(
        std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; }));
  };
  return InputError(strformat("{}:{}:{}: {}\n{:5} | {}\n      | {}^", name_, place.line,
                              characters(whole.substr(0, at)) + 1,
                              printable(message.substr(0, kLongestMessage)), place.line, shown,
                              std::string(characters(whole.substr(from, at - from)), ' ')));
}

}  // namespace scn
