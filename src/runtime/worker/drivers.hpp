#pragma once

#include <deque>

#include "runtime/worker/rank.hpp"

// The two ways to take ranks through the phases of a job.
namespace scn {

/// On a thread of the rank's own.
void drive_rank(Stage& stage, Rank& rank);

/// All ranks on the calling thread, in lock step.
void drive_all(Stage& stage, Backend& backend, std::deque<Rank>& ranks);

}  // namespace scn
