#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "cli/command.hpp"
#include "cli/help.hpp"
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
      std::to_array<std::string_view>({"watch", "analyze", "run", "compare", "report", "reproduce", "export",
                                       "list", "show", "check", "bench", "fuzz"});
  return std::find(kOrder.begin(), kOrder.end(), command.name) - kOrder.begin();
}

Exit dispatch(std::vector<std::string> words) {
  if (words.empty()) throw InputError("no command given\n\n" + program_help());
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
      print(program_help());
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
    print(command_help(command));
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
