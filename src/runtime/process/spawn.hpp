#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// This process's environment variables.
Environment own_environment();

/// Starts `program`, which is a path or a name on the PATH, and returns its process id. Throws
/// std::system_error.
///
/// `arguments` begin with the program's name. `descriptors` maps each of the child's descriptor numbers to
/// one of ours; its standard input is empty. `variables` are set on top of our own. The child gets a process
/// group of its own, so that Ctrl-C does not reach it and look like a crash.
pid_t spawn(const std::string& program, std::vector<std::string> arguments,
            const std::map<int, int>& descriptors, Environment variables = {});

}  // namespace scn
