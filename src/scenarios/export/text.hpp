#pragma once

#include <string>
#include <vector>

#include "scenarios/program/program.hpp"

// Pieces of the C++ in an exported program.
namespace scn {

/// A `//` comment line that no text can break out of.
std::string comment_line(std::string_view text);

std::string indented(std::string_view lines);

std::string listed(const std::vector<int>& numbers, std::string_view separator = ", ");

std::string braced(const std::string& head, std::string_view body);

std::string string_literal(std::string_view text);

/// The caller's rank in the communicator: one formula for all members where there is one.
std::string local_rank_code(const Comm& comm, int rank);

template <class... Words>
std::string checked(std::string_view function, const Words&... arguments) {
  return strformat("CHECK({}({}));", function,
                   join(std::vector<std::string>{strformat("{}", arguments)...}, ", "));
}

}  // namespace scn
