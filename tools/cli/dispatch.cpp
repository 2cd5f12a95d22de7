#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "cli/command.hpp"
#include "runtime/backend/backend.hpp"
#include "runtime/process/signals.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

std::vector<Command>& registry() {
  static std::vector<Command> all;
  return all;
}

std::ptrdiff_t help_order(const Command& command) {
  constexpr auto kOrder =
      std::to_array<std::string_view>({"list", "show", "run", "check", "report", "compare", "bench", "fuzz",
                                       "watch", "analyze", "reproduce", "export"});
  return std::find(kOrder.begin(), kOrder.end(), command.name) - kOrder.begin();
}

std::string overview() {
  std::string text =
      "Usage: nccl-scenarios COMMAND [ARGUMENTS]\n\n"
      "Runs deadlock-prone NCCL and CUDA patterns under a watchdog, and says who waits for whom.\n\n";
  for (const Command& command : commands()) {
    if (!command.summary.empty()) text += strformat("  {:11}{}\n", command.name, command.summary);
  }
  return text +
         "\n  --list     The same as list.\n  --version  Prints the version.\n"
         "  --help     This text. After a command, that command's flags.\n\n"
         "Exit codes: 0 nothing wrong; 1 a failure, regression or fault found; 2 bad usage or input;\n"
         "3 the tool itself failed; 77 nothing could run.\n";
}

std::string help_for(const Command& command) {
  constexpr std::size_t kColumn = 28;
  std::string text = strformat("Usage: {}\n\n{}\n\n", usage_of(command), command.summary);
  for (const Flag& flag : command.flags()) {
    const auto names = split(flag.name, ',');
    const std::string label =
        strformat("  {}--{} {}", names.size() > 1 ? strformat("-{}, ", names[1]) : "", names[0], flag.value);
    const std::string help = wrap(flag.help, kColumn);
    text += label + (label.size() < kColumn ? help.substr(label.size()) : '\n' + help);
  }
  return text;
}

Exit dispatch(std::vector<std::string> words) {
  if (words.empty()) throw InputError("no command given\n\n" + overview());
  const auto list = std::ranges::find(words, "--list");
  const auto command_word = list != words.end() && words.front().starts_with('-') ? list : words.begin();
  std::string name = *command_word;
  words.erase(command_word);
  if (name == "--version" || name == "version") {
    print(strformat("nccl-scenarios {}\n", tool_version()));
    return Exit::ok;
  }
  if (name == "--help" || name == "-h" || name == "help") {
    if (words.empty() || words.front() == "--help") {
      print(overview());
      return Exit::ok;
    }
    name = words.front();
    words = {"--help"};
  }
  if (name == "--list") name = "list";
  std::vector<std::string_view> names;
  for (const Command& command : commands()) {
    if (!command.summary.empty()) names.push_back(command.name);
    if (command.name != name) continue;
    const Arguments arguments = parse_arguments(command, words);
    if (!arguments.has("help")) return command.run(arguments);
    print(help_for(command));
    return Exit::ok;
  }
  if (name.starts_with('-') || lowercase(name).ends_with(".scn")) {
    throw InputError(strformat("a command must come before '{}' (one of {})", name, join(names, ", ")));
  }
  throw InputError(
      strformat("unknown command '{}' (one of {}){}", name, join(names, ", "), suggestion(name, names)));
}

int report(std::string_view prefix, const std::exception& error, Exit code) {
  complain(strformat("{}{}", prefix, error.what()));
  return static_cast<int>(code);
}

}  // namespace

Registration::Registration(const Command& command) noexcept {
  const auto later = [&](const Command& other) { return help_order(other) > help_order(command); };
  registry().insert(std::find_if(registry().begin(), registry().end(), later), command);
}

const std::vector<Command>& commands() { return registry(); }

void complain(std::string_view message) {
  (void)std::fputs(strformat("nccl-scenarios: {}\n", printable(message)).c_str(), stderr);
}

void print(std::string_view text) try { write_file("-", text); } catch (const FileError& error) {
  // A reader such as `head` has seen enough. The command's files and exit code still count.
  if (error.code() != std::errc::broken_pipe) throw;
}

int run_command_line(const std::vector<std::string>& words) {
  // A closed pipe must reach the code that still has reports to write and workers to stop.
  set_own_disposition(SIGPIPE, SIG_IGN);
  try {
    return static_cast<int>(dispatch(words));
  } catch (const InputError& error) {
    return report("", error, Exit::bad_input);
  } catch (const Unavailable& error) {
    report("cannot run on a GPU: ", error, Exit::nothing_ran);
    (void)std::fputs("To try scenarios without one, add --backend sim.\n", stderr);
    return static_cast<int>(Exit::nothing_ran);
  } catch (const std::bad_alloc&) {
    return report(
        "", std::runtime_error("out of memory; give a smaller input, or use a machine with more memory"),
        Exit::tool_failed);
  } catch (const std::exception& error) {
    return report("internal error: ", error, Exit::tool_failed);
  }
}

}  // namespace scn
