#pragma once

#include "runtime/watch/node.hpp"

namespace scn::watch {

/// A rank that has made no recorded call has no file. This makes one for each such process of the job, so
/// that its stack is read like any other. Only a launcher's variables tell that a process is a rank.
void add_placeholders(const Node& node, const std::vector<int>& processes);

}  // namespace scn::watch
