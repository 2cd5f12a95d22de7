#pragma once

#include "scenarios/program/program.hpp"

namespace scn {

/// Completes one rank's steps: sets `launched_by`, `input` and `captured`, adds each graph launch's
/// replayed steps, and ends each thread with `finish`. Helper steps must follow their thread_start.
///
/// Throws InputError for what no call sequence could mean, such as a destroyed communicator. Misuse that
/// NCCL or CUDA can be asked to judge (a root out of range, an unbalanced group) is kept if `keep_misuse`.
std::vector<Step> link(const Program& program, int rank, const std::vector<Step>& written, bool keep_misuse);

}  // namespace scn
