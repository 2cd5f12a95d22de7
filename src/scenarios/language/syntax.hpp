#pragma once

#include <string>
#include <vector>

#include "scenarios/language/scenario.hpp"
#include "scenarios/support/input_error.hpp"

// A file as written, before any variant, parameter or rank count is applied.
namespace scn {

struct Word {
  std::string text;  ///< without the spaces that stood around its `=`, `,` or operators
  Place place;
};

struct Statement {
  std::string keyword;  ///< the first word, in lower case
  std::vector<Word> words;
  std::vector<Word> guard;
  std::vector<Statement> body;  ///< of a block or a loop

  [[nodiscard]] Place place() const { return words.front().place; }
  [[nodiscard]] bool is_loop() const { return keyword == "repeat" || keyword == "for"; }
  [[nodiscard]] bool has_variable() const;
  [[nodiscard]] bool applies_to(std::string_view variant) const;
};

struct Syntax {
  std::vector<Statement> directives;
  std::vector<Statement> blocks;
  std::size_t variable_uses = 0;
};

/// No words for a blank line or a comment.
Statement read_statement(const SourceFile& file, std::uint32_t line);

/// Runs `action`, and gives an InputError from it the place.
template <class Action>
auto at(const SourceFile& file, Place place, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    file.fail(place, error.what());
  }
}

// The rest throw InputError with the cause alone.

/// Replaces $name and ${name}.
std::string substitute(std::string_view text, const Bindings& bindings);

/// Splits "key=value"; the key is in lower case.
std::pair<std::string, std::string> split_assignment(std::string_view text);

bool is_name(std::string_view text);
/// In lower case.
std::string parse_name(std::string_view text);
bool parse_yes_no(std::string_view text);

/// Why `env` refuses the variable; empty if it does not.
std::string environment_refusal(std::string_view name, std::string_view value);

}  // namespace scn
