#pragma once

#include "scenarios/evidence/recording/code_location.hpp"

// What other programs can tell about a job, if they are installed.
namespace scn::watch {

/// Looks addresses up with addr2line. It leaves out a file that has changed since it was recorded, and
/// gives up after a few seconds in all.
recording::Symbolizer make_symbolizer();

/// The innermost calls of a Python process's main thread, one to a line. py-spy reads them without stopping
/// the process. It is empty if py-spy cannot tell.
std::string python_stack_of(int pid);

}  // namespace scn::watch
