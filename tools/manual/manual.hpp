#pragma once

#include <string>

#include "cli/help.hpp"

// The reference pages, all written from the tables that parse the command line.
namespace scn {

std::string man_page(const std::vector<Command>& commands);
std::string markdown_page(const std::vector<Command>& commands);
std::string bash_completion(const std::vector<Command>& commands);

}  // namespace scn
