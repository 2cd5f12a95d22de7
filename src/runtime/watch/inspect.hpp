#pragma once

#include "scenarios/evidence/recording/code_location.hpp"

namespace scn::watch {

/// Looks addresses up with addr2line, if that is installed. It leaves out a file that has changed since it
/// was recorded, and gives up after a few seconds in all.
recording::Symbolizer make_symbolizer();

}  // namespace scn::watch
