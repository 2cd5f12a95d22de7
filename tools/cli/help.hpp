#pragma once

#include <array>
#include <string>
#include <utility>

#include "cli/command.hpp"

// What --help prints, and the parts that the man page and docs/commands.md share with it.
namespace scn {

/// Something that a user comes to do. The README has a section for each, and a test holds it to these
/// commands.
struct UserTask {
  std::string_view title;
  std::string_view commands;  ///< as Command::examples
};

inline constexpr auto kTasks = std::to_array<UserTask>({
    {"My job hangs",
     "watch --out recordings -- torchrun --nproc-per-node 8 train.py\n"
     "analyze slurm-1234.out   # if it ran without watch"},
    {"Could it hang?", "watch --check -- torchrun --nproc-per-node 8 train.py"},
    {"Is this node or upgrade good?",
     "run --json new.json\n"
     "compare old.json new.json"},
    {"Reproduce a report",
     "analyze recordings --emit hang.scn\n"
     "reproduce hang.scn"},
});

inline constexpr auto kExitCodes = std::to_array<std::pair<Exit, std::string_view>>({
    {Exit::ok, "No fault was found. For analyze, no rank is a culprit, though the job may have hung."},
    {Exit::found_fault, "A failure, regression or fault was found."},
    {Exit::bad_input, "Bad usage or input."},
    {Exit::tool_failed, "The tool itself failed."},
    {Exit::nothing_ran,
     "Nothing was tested: no usable GPU, every case skipped, or no NCCL seen by watch --check."},
});

/// "nccl-scenarios show NAME [FLAGS]"
std::string usage_of(const Command& command);

/// Each line of `examples` as a whole command, after `margin`.
std::string command_lines(std::string_view examples, std::string_view margin);

/// {"--json"}, or {"-b", "--min-bytes"}.
std::vector<std::string> flag_spellings(const Flag& flag);

/// "-b, --min-bytes SIZE"
std::string label_of(const Flag& flag);

std::string meaning_of(const Flag& flag);

std::string program_help();
std::string command_help(const Command& command);

}  // namespace scn
