#include "scenarios/program/matching.hpp"

#include <algorithm>

namespace scn {

Matching::Matching(const Program& program, bool (*takes_part)(const Step&)) {
  for (const std::vector<Step>& steps : program.steps) {
    std::map<Sequence, std::vector<StepIndex>> calls;
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const auto sequence = sequence_of(program, steps[index]);
      if (sequence && (takes_part == nullptr || takes_part(steps[index]))) calls[*sequence].push_back(index);
    }
    add_rank(calls);
  }
}

void Matching::add_rank(const std::map<Sequence, std::vector<StepIndex>>& sequences) {
  RankCalls& rank = ranks_.emplace_back(RankCalls{.starts = {0}});
  for (const auto& [sequence, calls] : sequences) {
    rank.sequences.push_back(sequence);
    rank.calls.insert(rank.calls.end(), calls.begin(), calls.end());
    rank.starts.push_back(static_cast<StepIndex>(rank.calls.size()));
    rank.turns.resize(std::max<std::size_t>(rank.turns.size(), calls.back() + 1));
    for (StepIndex turn = 0; turn < calls.size(); ++turn) rank.turns[calls[turn]] = turn;
  }
}

Matching::Calls Matching::calls(int rank, Sequence sequence) const {
  const RankCalls& own = ranks_[rank];
  const auto found = std::ranges::lower_bound(own.sequences, sequence);
  if (found == own.sequences.end() || *found != sequence) return {};
  const auto start = own.starts.begin() + (found - own.sequences.begin());
  return Calls(own.calls).subspan(start[0], start[1] - start[0]);
}

StepIndex Matching::partner(int rank, StepIndex call, Sequence sequence, int other) const {
  return at_turn(calls(other, sequence.opposite(rank)), turn(rank, call));
}

void check_puts(const Program& program) {
  const auto one_sided = [](const Step& step) { return is_one_sided(step.op); };
  if (!program.any_step(one_sided)) return;
  const Matching matching(program, one_sided);
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (const Sequence sequence : matching.sequences(rank)) {
      for (const StepIndex index : matching.calls(rank, sequence)) {
        const Step& step = program.steps_of(rank)[index];
        const StepIndex theirs = matching.partner(rank, index, sequence, sequence.peer);
        if (theirs == kNoStep && step.op != Op::put) continue;
        if (theirs != kNoStep && program.steps_of(sequence.peer)[theirs].bytes() == step.bytes()) continue;
        program.source->fail(
            {step.line, 0},
            strformat(
                "rank {}'s {} of {} bytes meets no call of that size on rank {}; a put's data goes to the "
                "buffer of the wait_signal that it meets",
                rank, name_of(step.op), step.bytes(), sequence.peer));
      }
    }
  }
}

}  // namespace scn
