#include "scenarios/evidence/verdict/verdict.hpp"

#include <algorithm>

#include "scenarios/evidence/limits.hpp"

namespace scn::evidence {
namespace {

/// CUDA queues about this many launches before it blocks the host.
constexpr std::size_t kLaunchQueue = 1024;
/// More than the connections between two ranks buffer.
constexpr std::uint64_t kUnbufferedBytes = 32U << 20U;

bool any_call(const Trace& trace, bool CallFacts::*fact) { return std::ranges::any_of(trace.calls, fact); }

bool blames(const JobDiagnosis& result) { return !result.diagnosis.culprits.empty(); }

/// Runs the model on selections of a trace's calls, until the evidence bears out its culprits.
class Judge {
 public:
  explicit Judge(const Trace& trace) : trace_(trace), kind_(trace.kind()) {}

  [[nodiscard]] JobDiagnosis run() const {
    // Where the evidence shows completion, every call that is left is known to be unfinished.
    Trial whole(trace_, trace_.program,
                kind_.shows_completion ? Trial::Waits::possible : Trial::Waits::certain);
    const bool absence = whole.cause() == Cause::absent_rank;
    JobDiagnosis first =
        judge(absence && !kind_.shows_completion ? follow_further(std::move(whole)) : std::move(whole));
    const bool order_guessed = !kind_.shows_streams;
    if (first.verdict == JobVerdict::all_launched && absence) return first;
    if (!first.doubt.empty() && first.verdict != JobVerdict::mismatch &&
        !any_call(trace_, &CallFacts::differs))
      return first;
    if (blames(first) && !(order_guessed && first.verdict == JobVerdict::cycle)) return first;
    // A wait that the evidence does not bear out, or a rank that it lacks, may hide the fault.
    if (!blames(first) && any_call(trace_, &CallFacts::differs)) return judge(only(&CallFacts::differs));
    if (absence || !any_call(trace_, &CallFacts::unpaired)) return first;
    JobDiagnosis second = judge(only(&CallFacts::unpaired));
    if (!order_guessed || first.trial.cause() != Cause::cycle) return second;
    // A cycle that rests on a guessed order yields to a rank that is idle while others wait.
    const auto idle = [&](int rank) { return launches_from(trace_.program, rank, 0) == 0; };
    return blames(second) && std::ranges::all_of(second.diagnosis.culprits, idle) ? second : first;
  }

 private:
  static std::size_t launches_from(const Program& program, int rank, StepIndex first) {
    const std::vector<Step>& steps = program.steps_of(rank);
    std::size_t launches = 0;
    for (StepIndex index = first; index < steps.size(); ++index)
      launches += steps[index].line != 0 && steps[index].launched_by == index ? 1 : 0;
    return launches;
  }

  [[nodiscard]] Trial chained(const Program& program) const {
    return {trace_, on_one_stream(program), Trial::Waits::possible};
  }
  [[nodiscard]] Trial only(bool CallFacts::*fact) const {
    return chained(calls_with(trace_, trace_.program, fact));
  }

  /// A rank that seems absent may itself be held: by a send, or by an event from another stream.
  [[nodiscard]] Trial follow_further(Trial whole) const {
    const std::vector<int> all = whole.culprits();
    whole = {};  // a trial of a wide job is large, and this one is seldom needed again
    if (Trial further = chained(trace_.program); further.cause() == Cause::absent_rank) return further;
    Trial unpaired = only(&CallFacts::unpaired);
    const bool narrows =
        unpaired.cause() == Cause::absent_rank && std::ranges::includes(all, unpaired.culprits());
    return narrows ? std::move(unpaired) : Trial(trace_, trace_.program);
  }

  /// Sorts the model's culprits into culprits and suspects. write_findings() adds the rest of the diagnosis.
  [[nodiscard]] JobDiagnosis judge(Trial trial) const {
    JobDiagnosis result{.trial = std::move(trial)};
    const auto name = [&](JobVerdict verdict, const auto& is_doubtful) {
      result.verdict = verdict;
      for (const int rank : result.trial.culprits())
        (is_doubtful(rank) ? result.suspects : result.diagnosis.culprits).push_back(rank);
    };
    const auto thin = [&](int rank) { return !trace_.ranks[rank].whole(); };
    const Cause cause = result.trial.cause();
    // The model also finds orders that only one communicator forbids, and a PyTorch group may have several.
    if (cause == Cause::mismatch && any_call(trace_, &CallFacts::differs)) {
      name(JobVerdict::mismatch, [tie = unseen_ranks_decide(result.trial)](int) { return tie; });
      return doubted(std::move(result), trace_.coverage.doubt_of_mismatch);
    }
    if (cause == Cause::absent_rank && only_queued_less(result.trial)) {
      const bool whole = std::ranges::all_of(trace_.ranks, &RankFacts::whole) && !trace_.coverage.left_out;
      result.verdict = whole ? JobVerdict::all_launched : JobVerdict::insufficient_evidence;
      return result;
    }
    if (const std::vector<int> few = extra_callers(result.trial); !few.empty()) {
      const std::vector<int>& many = result.trial.culprits();
      const bool unseen = 2 * std::ranges::count_if(many, thin) >= std::ssize(many);
      result.suspects = unseen ? many : few;
      if (unseen) std::erase_if(result.suspects, std::not_fn(thin));
      result.verdict = unseen ? without_culprit(result) : JobVerdict::absent_rank;
      if (!unseen)
        result.doubt = strformat(
            "Either that call is one too many, or {} are held up together, perhaps waiting for {} outside "
            "NCCL.",
            name_ranks(many), name_ranks(few));
      return result;
    }
    if (cause == Cause::absent_rank) {
      // Some rank is always the last to leave an init, so that says little until the others go on.
      name(JobVerdict::absent_rank,
           [&](int rank) { return thin(rank) || (trace_.ranks[rank].in_init && !trace_.coverage.has_work); });
    } else if (cause == Cause::cycle && cycle_holds(result.trial)) {
      const bool open =
          any_call(trace_, &CallFacts::unpaired) && std::ranges::any_of(result.trial.culprits(), thin);
      name(JobVerdict::cycle, [open](int) { return open; });
    }
    if (!blames(result)) {
      result.verdict = without_culprit(result);
    } else if (concerns_init(result)) {
      result.verdict = JobVerdict::stuck_in_init;
    }
    return doubted(std::move(result), trace_.coverage.doubt_of_absence);
  }

  static JobDiagnosis doubted(JobDiagnosis result, const std::string& doubt) {
    if (doubt.empty() || !blames(result)) return result;
    std::ranges::copy(std::exchange(result.diagnosis.culprits, {}), std::back_inserter(result.suspects));
    std::ranges::sort(result.suspects);
    result.doubt = doubt;
    return result;
  }

  /// A rank whose own unfinished call has all its partners is waiting for that call. The hang is there, and
  /// what the other hosts have queued after it means nothing.
  [[nodiscard]] bool only_queued_less(const Trial& trial) const {
    if (!kind_.shows_completion) return false;
    const std::set<int> waiting = waiting_ranks(trial.prediction.diagnosis);
    const auto has_partners = [&](const Step& step) {
      const CallFacts& facts = trace_.facts(step);
      return is_transfer(step.op) && !facts.differs && !facts.unpaired && !facts.overtaken;
    };
    return std::ranges::all_of(trial.culprits(), [&](int rank) {
      return !waiting.contains(rank) && !trace_.ranks[rank].gpu_stopped &&
             std::ranges::any_of(trial.program.steps_of(rank), has_partners);
    });
  }

  /// The ranks whose call may be one too many, since most ranks lack it or since their Python frames say so.
  [[nodiscard]] std::vector<int> extra_callers(const Trial& trial) const {
    if (trial.cause() != Cause::absent_rank) return {};
    const std::vector<int>& ahead = trace_.coverage.one_call_ahead;
    const bool by_frames = !ahead.empty() && ahead.size() <= trial.culprits().size() &&
                           !std::ranges::binary_search(trial.culprits(), ahead[0]);
    return by_frames ? ahead : trial.prediction.diagnosis.lone_callers;
  }

  /// With members lacking, a split in which no side is larger may only look even.
  [[nodiscard]] bool unseen_ranks_decide(const Trial& trial) const {
    for (const Position& position : trial.prediction.diagnosis.positions) {
      const Step& step = trial.step_at(position);
      if (!trace_.facts(step).differs || !trace_.facts(step).unpaired) continue;
      const auto takes_part = [&](int member) {
        return std::ranges::any_of(trial.program.steps_of(member), [&](const Step& other) {
          return is_transfer(other.op) && trace_.facts(other).differs && other.comm == step.comm;
        });
      };
      return std::ranges::count_if(trial.program.comms[step.comm].members(), takes_part) <=
             2 * std::ssize(trial.culprits());
    }
    return false;
  }

  /// Healthy jobs are full of waits that are only possible. So a cycle counts only if its calls are known to
  /// be unfinished, or if they cannot have finished.
  [[nodiscard]] bool cycle_holds(const Trial& trial) const {
    bool unpaired = true;
    bool large_sends = true;
    for (const Position& position : trial.prediction.diagnosis.positions) {
      if (position.kind != Position::Kind::stream ||
          !std::ranges::binary_search(trial.culprits(), position.rank))
        continue;
      const Step& step = trial.step_at(position);
      const std::size_t launches = launches_from(trial.program, position.rank, position.step);
      if (trace_.facts(step).overtaken || (trace_.coverage.grouping_guessed && launches > 2 * kLaunchQueue))
        return false;
      unpaired = unpaired && trace_.facts(step).unpaired;
      large_sends =
          large_sends && step.op == Op::send && step.bytes() >= kUnbufferedBytes && launches <= kLaunchQueue;
    }
    return kind_.shows_completion || trial.prediction.verdict == Verdict::hang || unpaired || large_sends;
  }

  [[nodiscard]] bool concerns_init(const JobDiagnosis& result) const {
    const auto blamed = [&](int rank) { return std::ranges::binary_search(result.diagnosis.culprits, rank); };
    return std::ranges::any_of(result.trial.prediction.diagnosis.positions, [&](const Position& position) {
      return (blamed(position.rank) && trace_.ranks[position.rank].in_init) ||
             (result.trial.step_at(position).op == Op::comm_init &&
              std::ranges::any_of(position.waits_for, blamed));
    });
  }

  [[nodiscard]] JobVerdict without_culprit(const JobDiagnosis& result) const {
    const Coverage& coverage = trace_.coverage;
    const bool open = any_call(trace_, &CallFacts::unpaired) || !trace_.missing_ranks().empty();
    // A log that was cut during an init looks the same, but only where its peers completed that init.
    if (std::ranges::any_of(trace_.ranks, &RankFacts::in_init) &&
        (result.suspects.empty() || !coverage.has_work || !open))
      return JobVerdict::stuck_in_init;
    if (open || coverage.left_out || !coverage.has_work) return JobVerdict::insufficient_evidence;
    return coverage.completed ? JobVerdict::no_fault : JobVerdict::all_launched;
  }

  const Trace& trace_;
  const EvidenceKind& kind_;
};

}  // namespace

JobDiagnosis analyze(Trace trace) {
  // The model takes over a kilobyte for each rank, only to find that the waits end at the missing ones.
  const bool too_thin = !trace.standstill &&
                        std::ssize(trace.missing_ranks()) > limits::kUnseenRanksModelled &&
                        !any_call(trace, &CallFacts::differs);
  if (too_thin) {
    trace.coverage.notes.push_back(
        strformat("Waits are not followed while over {} ranks are missing.", limits::kUnseenRanksModelled));
  }
  JobDiagnosis result = trace.standstill                          ? judge_standstill(trace)
                        : trace.program.steps.empty() || too_thin ? JobDiagnosis()
                                                                  : Judge(trace).run();
  result.trace = std::make_shared<const Trace>(std::move(trace));
  write_findings(result);
  weigh_clues(result, result.trace->clues);
  return result;
}

}  // namespace scn::evidence
