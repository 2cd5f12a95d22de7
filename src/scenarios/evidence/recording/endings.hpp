#pragma once

#include "scenarios/evidence/recording/recording.hpp"

// What the ends of a run's processes tell.
namespace scn::recording {

/// If the command failed by itself, and some processes ended while the others still lived, it marks the
/// first as `exited_first` and the others as `outlived_peer`.
/// It marks nothing if the first had been waiting in NCCL.
void note_order_of_exits(std::vector<Recording>& run);

/// Sets `ended_before_timeout`.
void note_ends_before_timeout(std::vector<Recording>& run);

bool has_closed_its_comms(const Recording& recording);

/// Whether the process closed its communicators, was part of a command that succeeded, or made progress
/// until it was ended from outside.
bool finished_or_went_on(const Recording& recording);

/// Whether the same command began another run after this one had ended, as when a launcher restarts ranks.
bool was_restarted(const std::vector<Recording>& run, const std::vector<std::vector<Recording>>& runs);

/// Whether another `watch` recorded a job of the same size in the same folder, after this run had ended.
bool was_run_again(const std::vector<Recording>& run, const std::vector<std::vector<Recording>>& runs);

}  // namespace scn::recording
