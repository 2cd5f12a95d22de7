#pragma once

#include "scenarios/evidence/recording/recorded_run.hpp"

// How a rank failed, which no stack shows.
namespace scn::recording {

/// "with exit code 3" or "by signal 9 (Killed)"; empty if it is not known how the process ended.
std::string describe_ending(const Header& header);

/// "ncclSend failed with code 4: invalid argument"
std::string describe_failure(const Failure& failure);

/// An error of NCCL's is a clue if its rank has made no call since. Otherwise it gets only a note.
void add_failures(RecordedRun& run, Trace& trace);

}  // namespace scn::recording
