#pragma once

#include "cli/command.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// --tag, --exclude and --set.
Flags selection_flags();

/// The cases that the words and flags name. With no word, the whole catalogue.
std::vector<Case> named_cases(const Arguments& arguments);

/// Likewise, but a word that names nothing finds the scenarios whose name, story or sources have it.
std::vector<Case> found_cases(const Arguments& arguments);

/// Likewise, for a run: with no word and no --tag it is the default suite, and a fault in a file's steps is
/// found now rather than halfway through.
std::vector<Case> selected_cases(const Arguments& arguments);

/// Prints each of the program's warnings that has not been printed yet.
void warn_about(const Program& program);

/// For commands that work on one case. Of a scenario's variants it takes the only broken one, if there is
/// only one; otherwise the error lists them.
Case selected_case(const Arguments& arguments);

}  // namespace scn
