#pragma once

#include <optional>

#include "scenarios/model/waits/analysis.hpp"

// Calls that wait for kernels which they were not asked about.
namespace scn {

/// The rule by which the call may wait for everything on its own GPU.
std::optional<Rule> implicit_sync(const Program& program, const Step& step);

/// Whether it may wait for the other GPUs of its process too.
bool reaches_process(Rule rule);

/// Whether no other thread of the process can launch anything while the call waits.
bool stalls_launches(const Program& program, const Step& step);

/// NCCL allocates memory for a captured transfer.
/// While that waits, other ranks on the GPU may be unable to launch.
inline bool is_captured_transfer(const Step& step) { return step.captured && is_transfer(step.op); }

/// Whether the step, once launched, may keep running until another thread acts.
inline bool can_spin(const Step& step) {
  return !step.captured && (is_transfer(step.op) || step.op == Op::flag_wait || step.op == Op::wait_signal);
}

inline bool is_pageable_copy(const Step& step) {
  return (step.op == Op::copy_to_host || step.op == Op::copy_to_device) &&
         step.memory == HostMemory::pageable;
}

/// The rule by which `call` may wait for `held`, of another thread, if that got there first. `held` is a
/// kernel that can spin, work that is queued behind one, or a pageable copy. `connects` says whether `call`
/// makes a first-use connection.
std::optional<Rule> timing_wait(const Analysis& analysis, Call call, bool connects, Call held);

/// The moment from which `held` can hold a call up by that rule: its launch, or that of its graph's next run.
Node holds_from(const Analysis& analysis, Call held, Rule rule);

}  // namespace scn
