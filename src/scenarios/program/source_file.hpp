#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scenarios/support/input_error.hpp"

namespace scn {

/// Both count from 1; the column is in bytes, and 0 means the line's first word.
struct SourceLocation {
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

/// The text of a scenario, for errors and reports to quote.
class SourceFile {
 public:
  SourceFile(std::string name, std::string text);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] std::uint32_t line_count() const { return static_cast<std::uint32_t>(starts_.size() - 1); }
  [[nodiscard]] std::string_view line(std::uint32_t number) const;

  /// Throws InputError: "file:line:column: message", then the line with a caret.
  [[noreturn]] void fail(SourceLocation place, std::string_view message) const;
  /// The error that fail() throws.
  [[nodiscard]] InputError error_at(SourceLocation place, std::string_view message) const;

 private:
  std::string name_;
  std::string text_;
  std::vector<std::uint32_t> starts_;
};

}  // namespace scn
