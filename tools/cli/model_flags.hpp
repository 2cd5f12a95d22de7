#pragma once

#include "cli/command.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// --ranks, --layout and --shared-gpu, for commands that run nothing.
Flags model_flags();

struct CheckedCase {
  Program program;
  Layout layout;
  Prediction prediction;
};

/// With `any_fix`, a fix that the file gives for all its variants counts as this case's own.
CheckedCase check_case(const Case& the_case, const Arguments& arguments, bool any_fix = false);

}  // namespace scn
