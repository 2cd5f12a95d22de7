#pragma once

#include <array>
#include <string>
#include <utility>

#include "cli/command.hpp"

// The reference pages, all written from the tables that parse the command line.
namespace scn {

inline constexpr auto kExitCodes = std::to_array<std::pair<Exit, std::string_view>>({
    {Exit::ok, "Nothing is wrong."},
    {Exit::found_fault, "A failure, regression or fault was found."},
    {Exit::bad_input, "Bad usage or input."},
    {Exit::tool_failed, "The tool itself failed."},
    {Exit::nothing_ran, "Nothing could run: there is no usable GPU, or everything was skipped."},
});

/// {"--json"}, or {"-b", "--min-bytes"}.
std::vector<std::string> flag_spellings(const Flag& flag);

/// "nccl-scenarios check NAME|FILE... [FLAGS]"
std::string usage_of(const Command& command);

std::string man_page(const std::vector<Command>& commands);
std::string markdown_page(const std::vector<Command>& commands);
std::string bash_completion(const std::vector<Command>& commands);

}  // namespace scn
