#pragma once

#include <string>
#include <vector>

#include "scenarios/language/scenario.hpp"
#include "scenarios/support/input_error.hpp"

// A file as written, before any variant, parameter or rank count is applied.
namespace scn {

struct Word {
  std::string text;  ///< without the spaces that stood around its `=`, `,` or operators
  SourceLocation place;
};

struct Statement {
  std::string keyword;  ///< the first word, in lower case
  std::vector<Word> words;
  std::vector<Word> guard;
  std::vector<Statement> body;       ///< of a block, a loop, an `if` or a `define`
  std::vector<Statement> otherwise;  ///< after the `else` of an `if`

  [[nodiscard]] SourceLocation place() const { return words.front().place; }
  [[nodiscard]] bool is_loop() const { return keyword == "repeat" || keyword == "for"; }
  /// The names after each `$` in its words, in lower case.
  [[nodiscard]] std::vector<std::string> variables() const;
  [[nodiscard]] bool has_variable() const;
  [[nodiscard]] bool applies_to(std::string_view variant) const;
};

struct Syntax {
  std::vector<Statement> directives;
  std::vector<Statement> blocks;
  std::vector<Statement> definitions;
  std::vector<Statement> values;  ///< the `let` lines above the first block
  std::vector<std::pair<std::string, SourceLocation>>
      variables;                 ///< the parameters and matrix keys, as declared
  bool only_plain_loops = true;  ///< its steps can be counted from the bounds of its loops
  std::size_t variable_uses = 0;
};

/// No words for a blank line or a comment.
Statement read_statement(const SourceFile& file, std::uint32_t line);

/// Runs `action`, and gives an InputError from it the place.
template <class Action>
auto at(const SourceFile& file, SourceLocation place, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    file.fail(place, error.what());
  }
}

// The rest throw InputError with the cause alone.

/// Replaces $name and ${name}. A value such as 1+1 gets parentheses where an operator would split it.
std::string substitute(std::string_view text, const Bindings& bindings);

/// Splits "key=value"; the key is in lower case.
std::pair<std::string, std::string> split_assignment(std::string_view text);

bool is_name(std::string_view text);
/// In lower case.
std::string parse_name(std::string_view text);
std::string parse_variable_name(std::string_view text);
/// Values that are made of others could otherwise double with each line.
void require_short_value(std::string_view name, std::string_view value);
bool parse_yes_no(std::string_view text);

/// Why `env` refuses the variable; empty if it does not.
std::string environment_refusal(std::string_view name, std::string_view value);

}  // namespace scn
