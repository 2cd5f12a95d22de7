#include "scenarios/evidence/verdict/select_steps.hpp"

#include <set>

#include "scenarios/program/link.hpp"

namespace scn::evidence {

Program select_steps(const Program& program, const std::function<bool(int, StepIndex, Step&)>& keep) {
  Program selected = program;
  std::set<CommId> initialised;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    std::vector<Step> kept;
    std::size_t group = 0;
    StepIndex index = 0;
    for (Step step : program.steps_of(rank)) {
      if (step.op == Op::group_start) group = kept.size();
      if (step.op == Op::group_end && kept.size() - group <= 2) {
        kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(group));
      } else if (step.op == Op::group_start || step.op == Op::group_end ||
                 (step.op != Op::finish && keep(rank, index, step))) {
        kept.push_back(step);
        if (step.op == Op::comm_init) initialised.insert(step.comm);
      }
      ++index;
    }
    selected.steps[rank] = std::move(kept);
  }
  for (std::size_t id = 0; id < selected.comms.size(); ++id) {
    Comm& comm = selected.comms[id];
    if (comm.origin == Comm::Origin::manual && !initialised.contains(id)) comm.origin = Comm::Origin::set_up;
  }
  for (int rank = 0; rank < program.ranks(); ++rank)
    selected.steps[rank] = link(selected, rank, selected.steps[rank], true);
  return selected;
}

Program on_one_stream(const Program& program) {
  return select_steps(program, [](int, StepIndex, Step& step) {
    step.stream = kMainStream;
    return true;
  });
}

Program calls_with(const Trace& trace, const Program& program, bool CallFacts::*fact) {
  return select_steps(
      program, [&](int, StepIndex, const Step& step) { return step.line == 0 || trace.facts(step).*fact; });
}

}  // namespace scn::evidence
