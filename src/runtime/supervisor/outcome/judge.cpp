#include "runtime/supervisor/outcome/judge.hpp"

#include <csignal>

namespace scn {
namespace {

using Kind = RankFault::Kind;

const RankFault* first_of(const std::vector<RankFault>& faults, Kind kind) {
  const auto found = std::ranges::find_if(faults, [&](const auto& fault) { return fault.kind == kind; });
  return found == faults.end() ? nullptr : &*found;
}

/// The others usually follow from it.
const RankFault& deciding_fault(const std::vector<RankFault>& faults) {
  if (const RankFault* crash = first_of(faults, Kind::crash)) return *crash;
  const auto direct =
      std::ranges::find_if(faults, [](const auto& fault) { return fault.kind != Kind::asynchronous; });
  return direct == faults.end() ? faults.front() : *direct;
}

bool in_steps(Phase phase) { return phase == Phase::steps || phase == Phase::drain; }

bool hung_as_predicted(const Stall& stall, const Prediction& prediction) {
  const auto& seen = stall.hang.diagnosis.named();
  const auto& predicted = prediction.diagnosis.named();
  return stall.settled &&
         std::find_first_of(seen.begin(), seen.end(), predicted.begin(), predicted.end()) != seen.end();
}

/// Inside a group NCCL may refuse the call itself or the group's end.
bool refused_as_predicted(const Program& program, const RankFault& fault, const Prediction& prediction) {
  if (fault.kind != Kind::refused || fault.step == kNoStep || prediction.verdict != Verdict::error)
    return false;
  const auto& steps = program.steps_of(fault.rank);
  const auto& positions = prediction.diagnosis.positions;
  return std::ranges::any_of(positions, [&](const Position& position) {
    return position.rank == fault.rank && position.step != kNoStep &&
           (position.step == fault.step || steps[position.step].launched_by == fault.step ||
            steps[fault.step].launched_by == position.step);
  });
}

Judgement judge_hang(Verdict expect, const Prediction& prediction, const Stall& stall, bool sees_all) {
  const Phase phase = stall.hang.phase;
  if (stall.frozen) return {Status::fail, "a worker process stopped running"};
  if (stall.hang.diagnosis.cause == Cause::sharing) {
    return {Status::observed, stall.settled ? "hung only because ranks share a GPU"
                                            : "hung, perhaps only because ranks share a GPU"};
  }
  if (!in_steps(phase)) {
    const bool excused = expect == Verdict::undefined && phase > Phase::init;
    return {excused ? Status::observed : Status::fail, strformat("hung in {}", name_of(phase))};
  }

  if (expect == Verdict::may_hang || expect == Verdict::undefined) return {Status::observed};
  if (expect == Verdict::ok) return {Status::fail, "hung"};
  if (!sees_all) return {Status::observed};
  if (expect == Verdict::error) return {Status::fail, "hung, but a call should have been refused"};
  if (hung_as_predicted(stall, prediction)) return {Status::pass};
  if (stall.settled && stall.doomed)
    return {Status::observed, "hung in a possible wait before the certain one"};
  return {Status::fail, "hung, but not where the rules predict"};
}

Judgement judge_fault(const Program& program, Verdict expect, const Prediction& prediction,
                      const Attempt& attempt, bool sees_all) {
  const RankFault& fault = deciding_fault(attempt.faults);
  if (fault.kind == Kind::unsupported) return {Status::skip, fault.message, Obstacle::unsupported};
  // A fault of no rank comes from opening a GPU, which no case can do without.
  if (fault.kind == Kind::out_of_memory && fault.phase == Phase::set_up && fault.rank >= 0) {
    return {Status::skip, "its buffers do not fit: " + fault.message, Obstacle::memory};
  }
  const bool began = fault.phase > Phase::init;
  // A mismatch may corrupt memory, but it does not send SIGKILL.
  const bool from_outside = fault.signal == SIGKILL || fault.signal == SIGTERM;
  if (began && expect == Verdict::undefined && !from_outside) return {Status::observed};
  if (began && attempt.outcome == Outcome::error && expect != Verdict::ok) {
    if (!sees_all) return {Status::observed};  // a peer that gives up looks like an error
    if (expect == Verdict::error) {
      const auto predicted = [&](const RankFault& one) {
        return refused_as_predicted(program, one, prediction);
      };
      if (std::ranges::any_of(attempt.faults, predicted)) return {Status::pass};
      return {Status::fail, "an error, but not the refusal that the rules predict"};
    }
  }
  if (attempt.outcome == Outcome::wrong_data) return {Status::fail, "wrong data"};
  if (first_of(attempt.faults, Kind::out_of_memory) != nullptr)
    return {Status::fail, strformat("out of memory in {}", name_of(fault.phase)), Obstacle::memory};
  return {Status::fail, strformat("{} in {}", name_of(*attempt.outcome), name_of(fault.phase))};
}

/// The likely cause of a fault in a scenario that states no verdict, or of one that it escaped this time.
Judgement with_prediction(Judgement judgement, Verdict expect, const Prediction& prediction) {
  const bool surprise = expect == Verdict::ok && prediction.verdict != Verdict::ok &&
                        prediction.diagnosis.cause != Cause::sharing && judgement.status != Status::skip;
  if (!surprise) return judgement;
  const auto& culprits = prediction.diagnosis.culprits;
  judgement.reason +=
      strformat("{}`check` says {}{}", judgement.reason.empty() ? "" : "; ", name_of(prediction.verdict),
                culprits.empty() ? "" : " (" + name_ranks(culprits) + ")");
  return judgement;
}

}  // namespace

Judgement judge(const Program& program, Verdict expect, const Prediction& prediction, const Attempt& attempt,
                bool sees_all) {
  if (attempt.stall) return judge_hang(expect, prediction, *attempt.stall, sees_all);
  if (attempt.outcome != Outcome::completed) {
    return with_prediction(judge_fault(program, expect, prediction, attempt, sees_all), expect, prediction);
  }
  if (expect == Verdict::ok) return with_prediction({Status::pass}, expect, prediction);
  if (expect == Verdict::may_hang || expect == Verdict::undefined || !sees_all) return {Status::observed};
  const auto rests_on = [&](Rule rule) {
    return expect == Verdict::hang && std::ranges::count(prediction.diagnosis.waits, rule, &Wait::rule) != 0;
  };
  if (rests_on(Rule::window))
    return {Status::observed,
            "completed: without symmetric memory, NCCL registers a window on each rank alone"};
  if (rests_on(Rule::first_signal))
    return {Status::observed, "completed: this NCCL prepares one-sided calls without the other ranks"};
  return {Status::fail, expect == Verdict::hang ? "completed, but should hang on any stack"
                                                : "completed, but a call should have been refused"};
}

Verdict expectation_on(const BackendTraits& backend, Verdict expect, const Prediction& prediction) {
  if (backend.rules_that_hold.empty() || expect == Verdict::ok) return expect;
  const auto holds = [&](const Wait& wait) {
    return !wait.causal || std::ranges::count(backend.rules_that_hold, wait.rule) != 0;
  };
  return expect == Verdict::hang && std::ranges::all_of(prediction.diagnosis.waits, holds)
             ? expect
             : Verdict::undefined;
}

Outcome outcome_of(const Program& program, const std::vector<RankFault>& faults) {
  if (faults.empty()) return Outcome::completed;
  const Kind kind = deciding_fault(faults).kind;
  if (kind == Kind::crash) return Outcome::crash;
  if (kind == Kind::wrong_data) return Outcome::wrong_data;
  // Over a network, a rank learns that its peer has closed a communicator from an asynchronous error.
  const auto closes = [](const Step& step) { return releases_comm(step.op) || step.aborting; };
  return kind == Kind::asynchronous && program.any_step(closes) ? Outcome::completed : Outcome::error;
}

std::vector<Fault> faults_of(const Program& program, const Attempt& attempt) {
  constexpr std::size_t kMost = 16;
  std::vector<Fault> faults;
  for (const RankFault& found : attempt.faults) {
    if (attempt.outcome == Outcome::completed) break;
    Fault fault{
        .rank = found.rank, .host = found.host, .phase = found.phase, .message = printable(found.message)};
    if (found.step != kNoStep) {
      const Step& step = program.steps_of(found.rank)[found.step];
      fault.line = step.line;
      fault.text = quote(program, step);
    }
    if (found.kind == Kind::wrong_data)
      fault.element = {found.index, found.expected, found.actual, found.wrong};
    const auto same = [&](const Fault& other) {
      return other.rank == fault.rank && other.line == fault.line && other.message == fault.message;
    };
    if (std::ranges::any_of(faults, same)) continue;
    faults.insert(found.kind == Kind::crash ? faults.begin() : faults.end(), fault);
    if (faults.size() > kMost) faults.pop_back();
  }
  return faults;
}

}  // namespace scn
