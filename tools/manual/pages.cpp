#include "manual/manual.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

std::string label_of(const Flag& flag) {
  return join(flag_spellings(flag), ", ") + (flag.value.empty() ? "" : " ") + std::string(flag.value);
}

std::string help_of(const Flag& flag) {
  return std::string(flag.help) + (flag.repeats ? " May be repeated." : "");
}

std::string roff(std::string_view text) {
  std::string escaped = "\\&";  // so that a leading full stop is not a request
  for (const char c : text) escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : std::string(1, c);
  return escaped;
}

std::string backslashed(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

std::vector<std::string> flag_spellings(const Flag& flag) {
  const auto names = split(flag.name, ',');
  if (names.size() == 1) return {strformat("--{}", names[0])};
  return {strformat("-{}", names[1]), strformat("--{}", names[0])};
}

std::string man_page(const std::vector<Command>& commands) {
  std::string text = strformat(R"(.TH NCCL\-SCENARIOS 1 "" "nccl\-scenarios {}"
.nh
.ad l
.SH NAME
nccl\-scenarios \- run deadlock-prone NCCL and CUDA patterns and explain the hangs
.SH SYNOPSIS
.B nccl\-scenarios
.IR COMMAND " [" ARGUMENTS ]
.br
.BR nccl\-scenarios " \-\-list | \-\-version | \-\-help"
.SH DESCRIPTION
A scenario lists NCCL and CUDA calls for each rank. This program runs scenarios under a watchdog, predicts them
without a GPU, or derives them from the logs of a hung job. For a hang it says who waits for whom, why, and the fix.
.SH COMMANDS
)",
                               tool_version());
  for (const Command& command : commands) {
    text += strformat(".SS {}\n{}\n", roff(usage_of(command)), roff(command.summary));
    for (const Flag& flag : command.flags()) {
      text += strformat(".TP\n\\fB{}\\fR\n{}\n", roff(label_of(flag)), roff(help_of(flag)));
    }
  }
  text += ".SH EXIT STATUS\n";
  for (const auto& [code, meaning] : kExitCodes) {
    text += strformat(".TP\n.B {}\n{}\n", static_cast<int>(code), meaning);
  }
  return text + ".SH SEE ALSO\nThe manual in share/doc/nccl\\-scenarios, under the installation prefix.\n";
}

std::string markdown_page(const std::vector<Command>& commands) {
  std::string text =
      "# Commands\n\n<!-- Generated from the flag tables: cmake --build build --target update-commands-page "
      "-->\n\n"
      "`nccl-scenarios COMMAND --help` and `man nccl-scenarios` say the same. `--list` is the same as "
      "`list`,\n"
      "and `--version` prints the version.\n\n| Command | Purpose |\n|---|---|\n";
  for (const Command& command : commands)
    text += strformat("| [{0}](#{0}) | {1} |\n", command.name, command.summary);
  text += "\n| Exit code | Meaning |\n|---|---|\n";
  for (const auto& [code, meaning] : kExitCodes)
    text += strformat("| {} | {} |\n", static_cast<int>(code), meaning);
  for (const Command& command : commands) {
    text += strformat("\n## {}\n\n```text\n{}\n```\n", command.name, usage_of(command));
    if (!command.flags().empty()) text += "\n| Flag | Meaning |\n|---|---|\n";
    for (const Flag& flag : command.flags()) {
      text +=
          strformat("| `{}` | {} |\n", backslashed(label_of(flag), "|"), backslashed(help_of(flag), "|*<"));
    }
  }
  return text;
}

}  // namespace scn
