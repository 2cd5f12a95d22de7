#include "scenarios/evidence/verdict/verdict.hpp"

#include <algorithm>
#include <set>

#include "scenarios/language/print.hpp"
#include "scenarios/program/matching.hpp"
#include "scenarios/shrink/edits.hpp"

namespace scn::evidence {
namespace {

constexpr int kMostRanks = 16;
constexpr std::ptrdiff_t kFewCalls = 16;
constexpr StepIndex kStepsOfHealthyJob = 32;
constexpr std::uint64_t kMostBytes = 1U << 20U;

std::ptrdiff_t calls_in(const Program& program) {
  std::ptrdiff_t calls = 0;
  for (const auto& steps : program.steps) calls += std::ranges::count_if(steps, uses_comm, &Step::op);
  return calls;
}

/// A stretch of one rank's steps.
struct Window {
  StepIndex first = kNoStep;
  StepIndex last = 0;
};

/// Drops calls that agree if one of them lies before its rank's window, or if all of them lie after theirs.
Program within(const Trace& trace, const Program& program, const std::vector<Window>& windows) {
  const Matching matching(program);
  // A match is known by its turn and by its sequence, which for a pair is the sender's.
  const auto match_of = [&](int rank, StepIndex index, Sequence sequence) {
    const int sender = sequence.kind == Sequence::Kind::recv ? sequence.peer : sequence.is_p2p() ? rank : -1;
    return std::tuple(sequence.kind == Sequence::Kind::recv ? sequence.opposite(rank) : sequence, sender,
                      matching.turn(rank, index));
  };
  std::set<decltype(match_of(0, 0, {}))> passed;
  std::set<decltype(match_of(0, 0, {}))> reached;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (const Sequence sequence : matching.sequences(rank)) {
      for (const StepIndex index : matching.calls(rank, sequence)) {
        if (index < windows[rank].first) passed.insert(match_of(rank, index, sequence));
        if (index <= windows[rank].last) reached.insert(match_of(rank, index, sequence));
      }
    }
  }
  return select_steps(program, [&](int rank, StepIndex index, const Step& step) {
    const auto sequence = sequence_of(program, step);
    if (!sequence || !is_transfer(step.op) || trace.facts(step).differs) return true;
    const auto match = match_of(rank, index, *sequence);
    return reached.contains(match) && (trace.facts(step).unpaired || !passed.contains(match));
  });
}

/// Without the calls that complete before the hang, and those behind the last call that it involves.
Program around_the_fault(const Trace& trace, const Trial& trial) {
  std::vector<Window> windows(trial.program.steps.size());
  for (const Position& position : trial.prediction.diagnosis.positions) {
    const Step& step = trial.step_at(position);
    if (step.line == 0) continue;
    const auto& steps = trial.program.steps_of(position.rank);
    const auto first_of_group = std::ranges::find(steps, step.launched_by, &Step::launched_by);
    Window& window = windows[position.rank];
    window = {std::min(window.first, static_cast<StepIndex>(first_of_group - steps.begin())),
              std::max(window.last, position.step)};
  }
  return within(trace, trial.program, windows);
}

Program last_calls(const Trace& trace, const Program& program) {
  std::vector<Window> windows;
  for (const auto& steps : program.steps) {
    const auto size = static_cast<StepIndex>(steps.size() - 1);
    windows.push_back({size - std::min(size, kStepsOfHealthyJob), size});
  }
  return within(trace, program, windows);
}

/// Size matters only to a mismatch, and to a send that no receive may be posted for.
Program with_small_buffers(const Trace& trace, const Program& program, bool keep_p2p) {
  return select_steps(program, [&](int, StepIndex, Step& step) {
    if (trace.facts(step).differs || (keep_p2p && is_p2p(step.op))) return true;
    const std::uint64_t most = kMostBytes / size_of(step.type) / program.comms[step.comm].members().size();
    step.count = std::min(step.count, std::max<std::uint64_t>(most, 1));
    return true;
  });
}

/// The culprits, the ranks on the chain of waits, and then others up to a number that one machine can run.
std::set<int> leading_ranks(const Diagnosis& diagnosis) {
  constexpr std::size_t kFewestRanks = 4;
  std::set<int> ranks(diagnosis.culprits.begin(), diagnosis.culprits.end());
  const std::size_t wanted = std::max(kFewestRanks, 2 * ranks.size() + 1);
  for (const bool causal : {true, false}) {
    for (const Wait& wait : diagnosis.waits) {
      if (wait.causal == causal && ranks.size() < wanted) ranks.insert(diagnosis.positions[wait.from].rank);
    }
  }
  for (const Position& position : diagnosis.positions) {
    if (ranks.size() < wanted) ranks.insert(position.rank);
  }
  return ranks;
}

/// Only the calls that wait for the culprits and for nobody else.
Program direct_waits(const Trace& trace, const Program& program, const std::vector<int>& culprits) {
  const Program unpaired = calls_with(trace, program, &CallFacts::unpaired);
  std::set<std::pair<CommId, int>> waiting;
  for (int rank = 0; rank < unpaired.ranks(); ++rank) {
    for (const Step& step : unpaired.steps_of(rank)) {
      if (uses_comm(step.op) && !is_p2p(step.op)) waiting.emplace(step.comm, rank);
    }
  }
  const auto blamed = [&](int rank) { return std::ranges::binary_search(culprits, rank); };
  return select_steps(unpaired, [&](int, StepIndex, const Step& step) {
    const Comm& comm = program.comms[step.comm];
    const auto present = [&](int rank) { return blamed(rank) || waiting.contains({step.comm, rank}); };
    return step.line == 0 ||
           (is_p2p(step.op) ? blamed(comm.member(step.peer)) : std::ranges::all_of(comm.members(), present));
  });
}

/// Makes the program smaller step by step. A change stays only if `check` then finds the job's fault, and no
/// less surely.
class Emitter {
 public:
  explicit Emitter(const JobDiagnosis& result)
      : result_(result),
        trace_(*result.trace),
        cause_(result.trial.cause()),
        culprits_(result.trial.culprits()) {}

  std::string run() && {
    const Program& found = result_.trial.program.steps.empty() ? trace_.program : result_.trial.program;
    const bool faulty = !result_.named().empty() && !culprits_.empty();
    trial_ = Trial(trace_, faulty ? found : last_calls(trace_, found));
    if (faulty) {
      simplify(result_.trial);
    } else {
      cause_ = trial_.cause();
      culprits_ = trial_.culprits();
    }
    attempt(
        with_small_buffers(trace_, trial_.program, faulty && trial_.prediction.verdict == Verdict::may_hang));
    return print();
  }

 private:
  void simplify(const Trial& found) {
    attempt(cause_ == Cause::mismatch ? calls_with(trace_, found.program, &CallFacts::differs)
                                      : around_the_fault(trace_, found));
    attempt(on_one_stream(trial_.program));
    if (cause_ == Cause::absent_rank && (!shows_fault(trial_) || calls_in(trial_.program) > kFewCalls)) {
      if (attempt(on_one_stream(direct_waits(trace_, found.program, culprits_))))
        attempt(around_the_fault(trace_, trial_));
    }
    if (trial_.program.ranks() > kMostRanks) drop_ranks();
    // NCCL connects two ranks on first use, and until then even a small send waits for its receive.
    if (trial_.prediction.verdict == Verdict::may_hang) {
      Trial cold(trace_, select_steps(trial_.program,
                                      [](int, StepIndex, Step& step) { return step.op != Op::warm_up; }));
      if (shows_fault(cold) && cold.prediction.verdict == Verdict::hang) trial_ = std::move(cold);
    }
  }

  [[nodiscard]] bool shows_fault(const Trial& trial) const {
    return trial.cause() == cause_ && trial.culprits() == culprits_;
  }

  bool attempt(Program program) {
    Trial next(trace_, std::move(program));
    const bool as_sure =
        next.prediction.verdict == trial_.prediction.verdict || next.prediction.verdict == Verdict::hang;
    const bool better = shows_fault(next) && (as_sure || !shows_fault(trial_));
    if (better) trial_ = std::move(next);
    return better;
  }

  void drop_ranks() {
    const std::set<int> leading = leading_ranks(trial_.prediction.diagnosis);
    const std::vector<int> ranks(leading.begin(), leading.end());
    std::set<int> others;
    for (int rank = 0; rank < trial_.program.ranks(); ++rank) {
      if (!leading.contains(rank)) others.insert(rank);
    }
    const std::vector<int> before = culprits_;
    for (int& rank : culprits_)
      rank = static_cast<int>(std::ranges::lower_bound(ranks, rank) - ranks.begin());
    if (attempt(select_steps(without_ranks(trial_.program, others, false), [](auto&&...) { return true; }))) {
      story_ = strformat("\nRanks 0..{} here are the job's {}.", ranks.size() - 1, rank_ranges(ranks, 0));
    } else {
      culprits_ = before;
    }
  }

  [[nodiscard]] std::string print() const {
    const std::vector<int>& culprits = result_.diagnosis.culprits;
    PrintOptions options{.expect = trial_.prediction.verdict};
    options.story = strformat(
        "From a job's {}s: {}{}.\nOnly the calls that bear on that are here, and large buffers are "
        "reduced.{}",
        trace_.kind().file_noun, name_of(result_.verdict),
        culprits.empty() ? "" : ", " + name_ranks(culprits), story_);
    if (!result_.suspects.empty()) {
      options.story += strformat("\nThe evidence only suspects {}, so a fault here may not be the job's.",
                                 name_ranks(result_.suspects));
    }
    options.note = [&](int rank, StepIndex index) {
      const Step& step = trial_.program.steps_of(rank)[index];
      return uses_comm(step.op) && step.line != 0 ? trace_.cite(rank, step.line).place : "";
    };
    return print_scenario(trial_.program, options);
  }

  const JobDiagnosis& result_;
  const Trace& trace_;
  Cause cause_;
  std::vector<int> culprits_;
  Trial trial_;
  std::string story_;
};

}  // namespace

std::string emit_scenario(const JobDiagnosis& result) {
  if (result.trace->program.steps.empty())
    throw InputError("the evidence shows no rank's calls, so there is no scenario to write");
  return Emitter(result).run();
}

}  // namespace scn::evidence
