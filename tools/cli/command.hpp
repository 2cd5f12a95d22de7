#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scenarios/support/enum_names.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

enum class Exit : std::uint8_t { ok = 0, found_fault = 1, bad_input = 2, tool_failed = 3, nothing_ran = 77 };

/// One table of these drives parsing, --help, the man page and completion.
struct Flag {
  std::string_view name;   ///< "json", or "min-bytes,b" with a short form
  std::string_view value;  ///< "FILE"; empty for a switch
  std::string_view help;
  bool repeats = false;
};
using Flags = std::vector<Flag>;
Flags operator+(Flags first, const Flags& second);

/// A parsed command line. Errors are InputError, and name the flag.
struct Arguments {
  std::vector<std::string> words;
  std::map<std::string, std::vector<std::string>, std::less<>> flags;

  [[nodiscard]] bool has(std::string_view flag) const { return flags.contains(flag); }
  [[nodiscard]] std::vector<std::string> all(std::string_view flag) const;
  /// Likewise, but split at commas and in lower case.
  [[nodiscard]] std::vector<std::string> items(std::string_view flag) const;
  [[nodiscard]] std::string text(std::string_view flag, std::string_view fallback = {}) const;
  [[nodiscard]] std::int64_t integer(std::string_view flag, std::int64_t fallback, std::int64_t least,
                                     std::int64_t most) const;

  /// `parse(value)`, if the flag was given.
  template <class Parse>
  [[nodiscard]] auto parsed(std::string_view flag, Parse parse) const {
    using Value = std::optional<decltype(parse(std::string()))>;
    try {
      return has(flag) ? Value(parse(text(flag))) : Value();
    } catch (const InputError& error) {
      throw InputError(strformat("--{}: {}", flag, error.what()));
    }
  }

  /// The enum's value that the flag names, in any letter case.
  template <class Enum>
  [[nodiscard]] std::optional<Enum> choice(std::string_view flag, std::string_view what) const {
    return parsed(flag, [&](const std::string& word) { return parse_enum<Enum>(lowercase(word), what); });
  }
};

/// The Command::words of a command that runs the user's program.
inline constexpr std::string_view kTakesCommand = "-- COMMAND [ARGUMENTS...]";

struct Command {
  std::string_view name;
  std::string_view words;    ///< "[NAME|GLOB|FILE...]"; empty if it takes none
  std::string_view summary;  ///< one sentence; empty hides the command
  Flags (*flags)();
  Exit (*run)(const Arguments&);
  std::string_view examples = {};  ///< a command on each line, without the program's name
};

/// Each file in tools/commands defines one of these, so adding a command edits no other file.
class Registration {
 public:
  explicit Registration(const Command& command) noexcept;
};

/// In the order that help shows them.
const std::vector<Command>& commands();

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words);

/// Dispatches, and turns errors into messages and exit codes.
int run_command_line(const std::vector<std::string>& words);

/// Writes to standard output. A closed pipe or full disk is an InputError.
void print(std::string_view text);

/// Writes a message to standard error, under the program's name.
void complain(std::string_view message);

}  // namespace scn
