#pragma once

#include "cli/command.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// --tag, --exclude and --set.
Flags selection_flags();

/// The cases that the words and flags name. With no word and no --tag, the default suite.
std::vector<Case> selected_cases(const Arguments& arguments);

/// For commands that work on one case. Of a scenario's variants it takes the only broken one, if there is
/// only one; otherwise the error lists them.
Case selected_case(const Arguments& arguments);

}  // namespace scn
