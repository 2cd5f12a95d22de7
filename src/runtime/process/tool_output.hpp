#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scenarios/support/units.hpp"

namespace scn {

/// What a program on the PATH prints, capped; nothing if it is not installed. At the deadline it is killed
/// and the output says so: on a sick node nvidia-smi and debuggers hang too.
std::optional<std::string> tool_output(const std::vector<std::string>& command, Duration deadline);

/// What gdb prints when it attaches to the process or thread and runs the command, such as "backtrace".
std::optional<std::string> gdb_output(int id, const std::string& command, Duration deadline);

}  // namespace scn
