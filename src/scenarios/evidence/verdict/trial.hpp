#pragma once

#include <set>

#include "scenarios/evidence/trace.hpp"
#include "scenarios/model/model.hpp"

namespace scn::evidence {

/// Some or all of a trace's calls, and what the model says of them.
struct Trial {
  /// Which waits the model follows in order to find the culprits.
  enum class Waits : std::uint8_t {
    certain,   ///< those that always happen, if they alone cause a hang
    possible,  ///< all, so that a send holds its stream until the receive has started
  };

  Trial() = default;
  Trial(const Trace& trace, Program calls, Waits waits = Waits::certain);

  [[nodiscard]] Cause cause() const { return prediction.diagnosis.cause; }
  [[nodiscard]] const std::vector<int>& culprits() const { return prediction.diagnosis.culprits; }
  [[nodiscard]] const Step& step_at(const Position& position) const {
    return program.steps_of(position.rank)[position.step];
  }

  Program program;
  Prediction prediction;
};

/// The ranks that wait for another.
std::set<int> waiting_ranks(const Diagnosis& diagnosis);

/// The program with only the steps that `keep` accepts. `keep` may change a step, and is not asked about
/// group_start and group_end: a group stays if at least two of its calls do.
Program select_steps(const Program& program, const std::function<bool(int rank, StepIndex, Step&)>& keep);

/// The program with each rank's calls on one stream. Frameworks chain their streams with events that the
/// evidence does not show.
Program on_one_stream(const Program& program);

/// The program with only the calls that have a fact, such as CallFacts::differs.
Program calls_with(const Trace& trace, const Program& program, bool CallFacts::*fact);

}  // namespace scn::evidence
