#pragma once

#include <nccl_scenarios/gtest.hpp>

namespace nccl_scenarios::detail {

bool is_child();

/// Runs the body on a thread for each rank, reports through the file of events, and ends the process.
[[noreturn]] void run_ranks(const Test& test);

}  // namespace nccl_scenarios::detail
