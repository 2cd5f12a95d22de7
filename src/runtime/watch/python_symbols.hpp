#pragma once

#include "runtime/python/interpreter.hpp"

namespace scn::watch {

/// Where a process has CPython's symbols, in its program or in a libpython. Nothing if it has none, or if its
/// memory map may not be read.
std::optional<python::Symbols> find_python(int pid);

}  // namespace scn::watch
