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

CheckedCase check_case(const Case& the_case, const Arguments& arguments);

}  // namespace scn
