#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// This process's environment variables.
Environment own_environment();

/// The entries of this process's LD_PRELOAD, in order.
std::vector<std::string> preloaded_libraries();

/// The words as exec takes them.
std::vector<char*> pointers_to(std::vector<std::string>& words);

/// A child's standard input is empty, unless it is given one.
enum class ChildKind : std::uint8_t {
  /// It has a process group of its own, so that Ctrl-C does not reach it and look like a crash.
  helper,
  in_our_group,
  /// It has a session of its own, and no signal is blocked or ignored in it.
  detached,
};

/// Starts `program`, a path or a name on the PATH, and returns its process id. Throws std::system_error.
///
/// `arguments` begin with the program's name. `descriptors` maps each of the child's descriptor numbers to
/// one of ours. `variables` are set on top of our own.
pid_t spawn(const std::string& program, std::vector<std::string> arguments,
            const std::map<int, int>& descriptors, Environment variables = {},
            ChildKind kind = ChildKind::helper);

}  // namespace scn
