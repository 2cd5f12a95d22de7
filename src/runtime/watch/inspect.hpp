#pragma once

#include "scenarios/evidence/recording/places.hpp"

// What other programs can tell about a job, if they are installed.
namespace scn::watch {

/// Looks addresses up with addr2line. It leaves out a file that has changed since it was recorded, and
/// gives up after a few seconds in all.
recording::Symbolizer make_symbolizer();

/// The innermost calls of a running process, one to a line, from py-spy or else gdb. `thread` is the one that
/// gdb shows. It is empty if neither program can tell.
std::string stack_of(int pid, int thread);

}  // namespace scn::watch
