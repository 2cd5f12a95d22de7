#include "manual/manual.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

std::string roff(std::string_view text) {
  std::string escaped = "\\&";  // so that a leading full stop is not a request
  for (const char c : text) escaped += c == '\\' ? "\\e" : c == '-' ? "\\-" : std::string(1, c);
  return escaped;
}

std::string roff_examples(std::string_view examples) {
  return strformat(".EX\n{}.EE\n", roff(command_lines(examples, "")));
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

std::string man_page(const std::vector<Command>& commands) {
  std::string text = strformat(R"(.TH NCCL\-SCENARIOS 1 "" "nccl\-scenarios {}"
.nh
.ad l
.SH NAME
nccl\-scenarios \- explain NCCL hangs: who waits for whom, why, and how to fix it
.SH SYNOPSIS
.B nccl\-scenarios
.IR COMMAND " [" ARGUMENTS ]
.br
.BR nccl\-scenarios " \-\-list | \-\-version | \-\-help"
.SH DESCRIPTION
This program explains the hang of a job, as it happens or from what the job left. It also runs deadlock-prone
NCCL and CUDA patterns, called scenarios, to qualify a node or an upgrade and to reproduce a hang.
)",
                               tool_version());
  for (const UserTask& task : kTasks)
    text += strformat(".SS {}\n{}", roff(task.title), roff_examples(task.commands));
  text += ".SH COMMANDS\n";
  for (const Command& command : commands) {
    text += strformat(".SS {}\n{}\n.PP\n{}", roff(usage_of(command)), roff(command.summary),
                      roff_examples(command.examples));
    for (const Flag& flag : command.flags()) {
      text += strformat(".TP\n\\fB{}\\fR\n{}\n", roff(label_of(flag)), roff(meaning_of(flag)));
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
    text += strformat("\n## {}\n\n`{}`\n\n```sh\n{}```\n", command.name, usage_of(command),
                      command_lines(command.examples, ""));
    if (!command.flags().empty()) text += "\n| Flag | Meaning |\n|---|---|\n";
    for (const Flag& flag : command.flags()) {
      text += strformat("| `{}` | {} |\n", backslashed(label_of(flag), "|"),
                        backslashed(meaning_of(flag), "|*<"));
    }
  }
  return text;
}

}  // namespace scn
