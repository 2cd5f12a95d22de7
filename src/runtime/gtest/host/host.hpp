#pragma once

#include "scenarios/program/program.hpp"
#include "scenarios/support/units.hpp"

// Runs one NCCL_TEST of a user's program under the recorder. client/events.hpp shows the three processes.
namespace scn::gtest_host {

struct Request {
  std::vector<std::string> command;  ///< the test program, with a filter for one test
  std::string events;                ///< the path of the file that gets the outcome
  int ranks = 0;
  Duration timeout{};
  Environment environment;
  bool recovers = false;
  // As the test program's own CUDA and NCCL tell them.
  int gpus = 0;
  int multiprocessors = 0;
  int nccl_version = 0;
};

/// Leaves no process behind. Throws InputError if the test cannot be started.
void run(const Request& request);

}  // namespace scn::gtest_host
