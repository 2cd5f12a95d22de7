#pragma once

#include <set>
#include <vector>

#include "scenarios/model/facts.hpp"
#include "scenarios/program/deployment.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/program/verdict.hpp"

namespace scn {

/// What the rules say of a program.
struct Forecast {
  Verdict verdict = Verdict::ok;
  Facts facts;  ///< for `error`, its positions are the calls that must be refused
};

/// Covers every legal timing. A hang that only a shared GPU can cause is `may-hang`.
Forecast predict(const Program& program, const Deployment& deployment = {});

/// Who waits for whom if every wait that may happen does, so that no send is buffered.
Facts worst_case(const Program& program, const Deployment& deployment);

/// How far one thread, and the work that it has launched, were seen to have got.
struct ThreadProgress {
  enum class State : std::uint8_t {
    not_started,
    in_call,  ///< inside `step`
    parked,   ///< before `step`, while the single thread drives another rank
    ended,
  };
  State state = State::not_started;
  StepIndex step = 0;
  /// By stream: this thread's steps there with `launched_by` below the number have finished. May be short.
  std::vector<StepIndex> finished_below;
};

/// Where every thread stands, by rank and then by thread.
using Observation = std::vector<std::vector<ThreadProgress>>;

/// What the rules say of a run that has stopped making progress.
struct ObservedFacts {
  Facts facts;
  /// Each unfinished thread and stream waits for something unfinished: none is merely slow.
  bool settled = false;
  /// Certain waits alone hold some rank for ever, whatever the platform does.
  bool doomed = false;
  /// Certain waits alone hold every thread and stream where it was seen.
  bool stands_for_certain = false;
};

ObservedFacts observe(const Program& program, const Deployment& deployment, const Observation& observation);

/// What is known of a real job that stands still. Its program holds only the calls made so far, and none of
/// its own kernels.
struct OpenObservation {
  Observation threads;
  std::set<Call> unstarted;       ///< launched NCCL calls that their streams have not reached
  std::set<Call> in_graphs;       ///< transfers of a running graph, which may have finished unseen
  std::set<Call> held_by_graphs;  ///< calls that close a communicator which a graph still uses
  std::set<Call> guessed;  ///< finished calls that were not seen, and are taken to be like their partners
};

/// What the rules say of such a job.
struct OpenFacts {
  Facts facts;
  bool settled = false;  ///< false if a transfer that lacks nothing may be hiding in a running graph
  std::optional<Facts> ended_mismatch;  ///< earlier calls that differ, which NCCL let end
  std::optional<Facts> unlike_groups;   ///< an unexplained call that the ranks grouped differently
};

OpenFacts observe_open(const Program& program, const Deployment& deployment,
                       const OpenObservation& observation);

}  // namespace scn
