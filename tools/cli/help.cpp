#include "cli/help.hpp"

namespace scn {

std::string usage_of(const Command& command) {
  if (command.words == kTakesCommand)
    return strformat("nccl-scenarios {} [FLAGS] {}", command.name, command.words);
  return strformat("nccl-scenarios {} {}{}[FLAGS]", command.name, command.words,
                   command.words.empty() ? "" : " ");
}

std::string command_lines(std::string_view examples, std::string_view margin) {
  std::string text;
  for (const std::string_view line : split(examples, '\n'))
    text += strformat("{}nccl-scenarios {}\n", margin, line);
  return text;
}

std::vector<std::string> flag_spellings(const Flag& flag) {
  const auto names = split(flag.name, ',');
  if (names.size() == 1) return {strformat("--{}", names[0])};
  return {strformat("-{}", names[1]), strformat("--{}", names[0])};
}

std::string label_of(const Flag& flag) {
  return join(flag_spellings(flag), ", ") + (flag.value.empty() ? "" : " ") + std::string(flag.value);
}

std::string meaning_of(const Flag& flag) {
  return std::string(flag.help) + (flag.repeats ? " May be repeated." : "");
}

std::string program_help() {
  std::string text =
      "Usage: nccl-scenarios COMMAND [ARGUMENTS]\n\n"
      "Explains NCCL hangs: who waits for whom, why, and how to fix it.\n\n";
  for (const UserTask& task : kTasks)
    text += strformat("{}\n{}", task.title, command_lines(task.commands, "  "));
  text += "\nCommands:\n";
  for (const Command& command : commands()) {
    if (!command.summary.empty()) text += strformat("  {:11}{}\n", command.name, command.summary);
  }
  text +=
      "\n  --list     The same as list.\n  --version  Prints the version.\n"
      "  --help     This text. After a command, that command's examples and flags.\n\nExit codes:\n";
  for (const auto& [code, meaning] : kExitCodes)
    text += strformat("  {:<11}{}\n", static_cast<int>(code), meaning);
  return text +
         "\nThe manual is in share/doc/nccl-scenarios, beside the bin folder that holds this program.\n";
}

std::string command_help(const Command& command) {
  constexpr std::size_t kColumn = 28;
  std::string text = strformat("Usage: {}\n\n{}\n\nFor example:\n{}\nFlags:\n", usage_of(command),
                               command.summary, command_lines(command.examples, "  "));
  for (const Flag& flag : command.flags()) {
    const std::string label = "  " + label_of(flag);
    const std::string meaning = wrap(meaning_of(flag), kColumn);
    text += label + (label.size() < kColumn ? meaning.substr(label.size()) : '\n' + meaning);
  }
  return text;
}

}  // namespace scn
