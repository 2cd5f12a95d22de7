// The verdict on a job that was watched, so that the evidence says where its threads and GPUs stand.
#include <algorithm>

#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn::evidence {
namespace {

std::vector<int> united(const std::vector<int>& ranks, const std::vector<int>& others) {
  std::vector<int> all;
  std::ranges::set_union(ranks, others, std::back_inserter(all));
  return all;
}

class StandstillJudge {
 public:
  explicit StandstillJudge(const Trace& trace) : trace_(trace), seen_(trace.standstill.value()) {}

  JobDiagnosis run() && {
    result_.trial.program = trace_.program;
    const bool waits_in_nccl = seen_.waited != Duration();
    if (!waits_in_nccl && seen_.held_outside_nccl.empty()) return without_waits();
    const LiveDiagnosis live = diagnose_open(trace_.program, trace_.deployment, seen_.observation);
    result_.trial.prediction = {Verdict::hang, live.diagnosis};
    result_.diagnosis = live.diagnosis;
    if (!waits_in_nccl) return on_waits_outside_nccl();
    if (!seen_.suspended.empty() && seen_.waited_enough() && !calls_alone_explain_it()) {
      if (const std::vector<int> needed = suspended_and_needed(); !needed.empty())
        return on_suspended(needed);
    }
    switch (model_.cause) {
      case Cause::mismatch: return on_mismatch(live.settled);
      case Cause::cycle: return on_waits(JobVerdict::cycle, live.settled);
      case Cause::absent_rank: return on_waits(JobVerdict::absent_rank, live.settled);
      case Cause::sharing: return conclude(JobVerdict::cycle, "");
      case Cause::platform: return on_platform();
      case Cause::none:
      case Cause::race:
      case Cause::refused: break;
    }
    return on_unexplained_call();
  }

 private:
  [[nodiscard]] bool is_complete() const { return std::ranges::all_of(trace_.ranks, &RankFacts::whole); }

  [[nodiscard]] std::string waiting_time() const {
    return strformat("{:.{}f} s", Seconds(seen_.waited).count(),
                     seen_.waited < std::chrono::seconds(1) ? 1 : 0);
  }

  static std::string have(const std::vector<int>& ranks) {
    return capitalised(name_ranks(ranks)) + (ranks.size() == 1 ? " has" : " have");
  }

  /// `answer` comes before the model's words.
  JobDiagnosis conclude(JobVerdict verdict, const std::string& answer) {
    result_.verdict = verdict;
    if (!answer.empty()) diagnosis_.explanation = std::string(trim(answer + '\n' + diagnosis_.explanation));
    return std::move(result_);
  }

  void only_suspect(std::vector<int> ranks) {
    result_.suspects = std::move(ranks);
    diagnosis_.culprits.clear();
    diagnosis_.victims.clear();
    diagnosis_.see = diagnosis_.basis = "";
    diagnosis_.fix = how_to_look_at(result_.suspects);
  }

  JobDiagnosis undecided(JobVerdict verdict, const std::string& answer) {
    diagnosis_ = {.positions = model_.positions, .waits = model_.waits};
    return conclude(verdict, answer);
  }

  JobDiagnosis without_waits() {
    if (trace_.ranks.empty())
      return undecided(JobVerdict::insufficient_evidence,
                       "No process made an NCCL communicator that the recorder saw.");
    if (!is_complete() || trace_.coverage.left_out) {
      return undecided(
          JobVerdict::insufficient_evidence,
          "No recorded rank is held up in NCCL, but the recordings do not show the whole job at rest.");
    }
    return undecided(JobVerdict::no_fault, "No rank waits in NCCL, and all of its work has completed.");
  }

  JobDiagnosis on_waits_outside_nccl() {
    const std::vector<int> held(seen_.held_outside_nccl.begin(), seen_.held_outside_nccl.end());
    return undecided(
        JobVerdict::insufficient_evidence,
        strformat("No recorded rank waits in NCCL, but a call of another kind has not returned on {}.",
                  name_ranks(held)));
  }

  JobDiagnosis on_mismatch(bool in_flight) {
    const Step& step =
        result_.trial.step_at(*std::ranges::find(model_.positions, Position::Kind::call, &Position::kind));
    const std::vector<int>& members = trace_.program.comms[step.comm].members();
    const auto calls = std::ranges::count(model_.positions, Position::Kind::call, &Position::kind);
    const bool outvoted = 2 * (calls - std::ssize(model_.culprits)) > std::ssize(members);
    const bool decided = is_p2p(step.op) || outvoted || calls == std::ssize(members);
    result_.certain = decided && in_flight;
    const bool has_majority = std::ssize(model_.culprits) < calls;
    if (decided || (has_majority && is_complete() && seen_.waited_enough()))
      return conclude(JobVerdict::mismatch, "");
    only_suspect(model_.culprits);
    return conclude(JobVerdict::mismatch,
                    "Some calls differ, and too few ranks have made theirs to tell which is right.");
  }

  [[nodiscard]] bool calls_alone_explain_it() const {
    return model_.cause == Cause::mismatch || (model_.cause == Cause::cycle && is_closed());
  }

  /// The suspended ranks at which the waits end, or which belong to the communicator of another rank's
  /// unfinished call.
  [[nodiscard]] std::vector<int> suspended_and_needed() const {
    std::set<CommId> comms;
    for (const Position& position : model_.positions) {
      const Step& step = result_.trial.step_at(position);
      if (position.kind != Position::Kind::not_reached && uses_comm(step.op) &&
          !std::ranges::binary_search(seen_.suspended, position.rank))
        comms.insert(step.comm);
    }
    std::vector<int> needed = seen_.suspended;
    std::erase_if(needed, [&](int rank) {
      const auto has_it = [&](CommId comm) { return trace_.program.comms[comm].local_rank(rank) >= 0; };
      return !std::ranges::binary_search(model_.culprits, rank) && std::ranges::none_of(comms, has_it);
    });
    return needed;
  }

  JobDiagnosis on_suspended(const std::vector<int>& suspended) {
    const RankFacts& first = trace_.ranks[suspended[0]];
    std::set<int> waiting;
    for (const Position& position : model_.positions) {
      if (position.kind == Position::Kind::stream || !position.waits_for.empty())
        waiting.insert(position.rank);
    }
    for (const int rank : suspended) waiting.erase(rank);
    diagnosis_ = {
        .cause = Cause::absent_rank,
        .culprits = suspended,
        .victims = {waiting.begin(), waiting.end()},
        .positions = model_.positions,
        .waits = model_.waits,
        .explanation = "NCCL needs every member's process to run, even for a call that has started.",
        .fix = first.pid == 0
                   ? "Find out what suspended it."
                   : strformat("Detach the debugger, or run kill -CONT {} on {}.", first.pid, first.host)};
    if (const std::vector<int> all = united(model_.culprits, suspended); all != suspended) {
      only_suspect(all);
      diagnosis_.explanation =
          "That may not be the cause, since the waits end at " + with_activities(model_.culprits);
    }
    return conclude(
        JobVerdict::absent_rank,
        strformat("{} been suspended by a signal or a debugger, and NCCL has made no progress for {}.",
                  have(suspended), waiting_time()));
  }

  /// Whether every call that the cycle awaits is queued, or needs a communicator on which its rank is stuck.
  /// Any other call could yet come from a thread that the recording knows nothing about.
  [[nodiscard]] bool no_thread_can_help() const {
    const auto comm_at = [&](const Position& position) {
      const Step& step = result_.trial.step_at(position);
      return is_transfer(step.op) && position.kind <= Position::Kind::stream ? step.comm : kNoComm;
    };
    std::set<std::pair<int, CommId>> blocked;
    for (const Wait& wait : model_.waits) {
      const Position& waiter = model_.positions[wait.from];
      if (wait.causal && comm_at(waiter) != kNoComm) blocked.emplace(waiter.rank, comm_at(waiter));
    }
    return std::ranges::all_of(model_.waits, [&](const Wait& wait) {
      return !wait.causal || !wait.for_absent_call ||
             blocked.contains({model_.positions[wait.to].rank, comm_at(model_.positions[wait.from])});
    });
  }

  /// Whether the culprits wait for each other in such a way that none of their recorded threads can go on.
  [[nodiscard]] bool is_closed() const {
    std::set<std::size_t> waiting;
    for (const Wait& wait : model_.waits) waiting.insert(wait.from);
    bool cycle = false;
    for (const Wait& wait : model_.waits) {
      if (!wait.causal) continue;
      const Position& target = model_.positions[wait.to];
      const bool needs_call = wait.for_absent_call || target.kind != Position::Kind::stream;
      const bool open =
          !waiting.contains(wait.to) || (needs_call && seen_.free_to_call.contains(target.rank));
      // A rank's own work may end, and a barrier may be one for other threads.
      if (!wait.certain || open || wait.rule == "own-work" || wait.rule == "barrier") return false;
      cycle = true;
    }
    return cycle && std::ranges::none_of(model_.positions, [&](const Position& position) {
             return position.kind == Position::Kind::not_reached &&
                    seen_.free_to_call.contains(position.rank);
           });
  }

  /// The step of the rank's that its own work on the GPU holds back; null if there is none.
  [[nodiscard]] const Step* held_step(int rank) const {
    for (const Wait& wait : model_.waits) {
      const Position& waiter = model_.positions[wait.from];
      if (wait.rule == "own-work" && waiter.rank == rank) return &result_.trial.step_at(waiter);
    }
    return nullptr;
  }

  [[nodiscard]] std::string activity_of(int rank) const {
    const Step* const held = held_step(rank);
    if (held == nullptr) return seen_.activity(rank);
    const std::string work = seen_.work_before(*held);
    return "has not ended its own work on the GPU" + (work.empty() ? "" : ", the last of which is " + work);
  }

  /// "rank 2, which is in its own code", or with a line for each of a few ranks.
  [[nodiscard]] std::string with_activities(const std::vector<int>& ranks) const {
    constexpr std::size_t kMostLines = 3;
    if (ranks.size() == 1) return strformat("rank {}, which {}.", ranks[0], activity_of(ranks[0]));
    std::string text = name_ranks(ranks) + '.';
    for (const int rank : std::span(ranks).first(std::min(ranks.size(), kMostLines)))
      text += strformat("\nRank {} {}.", rank, activity_of(rank));
    return text;
  }

  [[nodiscard]] std::string how_to_look_at(const std::vector<int>& ranks) const {
    if (ranks.empty() || !trace_.ranks[ranks[0]].seen()) return {};
    const RankFacts& rank = trace_.ranks[ranks[0]];
    if (rank.pid == 0) return strformat("Read the last output of rank {} ({}).", ranks[0], rank.label);
    return strformat("See what rank {0} is doing, on {1}: py-spy dump --pid {2}, or gdb -p {2}.", ranks[0],
                     rank.host, rank.pid);
  }

  JobDiagnosis on_waits(JobVerdict verdict, bool settled) {
    const std::vector<int>& ends = model_.culprits;
    const std::vector<int>& waiting = model_.victims;
    const bool seen_whole = std::ranges::all_of(ends, [&](int rank) { return trace_.ranks[rank].whole(); });
    const bool closed = settled && seen_whole && is_closed();
    result_.certain = closed && no_thread_can_help();
    if (verdict == JobVerdict::cycle && seen_whole && settled && (result_.certain || seen_.waited_enough()))
      return conclude(verdict, "");
    if (verdict == JobVerdict::absent_rank && waiting.empty() && held_step(ends[0]) != nullptr) {
      return undecided(
          JobVerdict::insufficient_evidence,
          "No rank waits for another. Each one's NCCL call is queued behind its own work on the GPU.");
    }
    const std::string answer = waiting.empty() ? "The waits end at " + with_activities(ends)
                                               : strformat("{} waited {} for {}", have(waiting),
                                                           waiting_time(), with_activities(ends));
    if (!seen_whole || !settled || !(result_.certain || seen_.waited_enough())) {
      only_suspect(ends);
      diagnosis_.explanation =
          !seen_whole  ? "The recording is missing or incomplete there, so that is only a lead."
          : !settled   ? "A running graph may be stuck at an earlier call, so that is only a lead."
          : seen_.over ? "The job ended too soon after that to tell a hang from a small delay."
                       : "That is less than the timeout, so the job may yet go on.";
      return conclude(JobVerdict::insufficient_evidence, answer);
    }
    if (const std::vector<int> inside = held_inside_nccl();
        std::ranges::find_first_of(ends, inside) != ends.end()) {
      only_suspect(united(ends, inside));
      diagnosis_.explanation = strformat(
          "The NCCL call on {} needs no further call from any rank. So NCCL itself or the platform may hold "
          "it up.",
          name_ranks(inside));
      return conclude(JobVerdict::insufficient_evidence, answer);
    }
    const std::vector<int>& callers = model_.lone_callers.empty() ? waiting : model_.lone_callers;
    if (!callers.empty() && callers.size() < ends.size() && held_step(ends[0]) == nullptr)
      return on_extra_call(callers);
    if (const std::vector<int> outside = awaited_in_full_barrier(); !outside.empty())
      return on_barrier(outside);
    if (!closed && held_step(ends[0]) == nullptr)
      diagnosis_.fix =
          how_to_look_at(ends) + " If all is well there, its calls are at fault. " + diagnosis_.fix;
    return conclude(in_init() ? JobVerdict::stuck_in_init : verdict, answer);
  }

  /// The ranks with a thread in an NCCL call that waits for nothing that the model knows.
  [[nodiscard]] std::vector<int> held_inside_nccl() const {
    std::vector<bool> waits(model_.positions.size());
    for (const Wait& wait : model_.waits) waits[wait.from] = true;
    std::set<int> ranks;
    for (std::size_t index = 0; index < waits.size(); ++index) {
      const Position& position = model_.positions[index];
      const Op op = result_.trial.step_at(position).op;
      // A rank that closes its communicator will make no further call on it.
      const bool may_go_on = (uses_comm(op) && !closes_comm(op)) || op == Op::group_end;
      if (position.kind == Position::Kind::host && !waits[index] && may_go_on) ranks.insert(position.rank);
    }
    return {ranks.begin(), ranks.end()};
  }

  JobDiagnosis on_extra_call(const std::vector<int>& few) {
    only_suspect(few);
    diagnosis_.explanation = strformat(
        "Either that call is one too many, or the others are held up together, perhaps waiting for {} "
        "outside NCCL.\n"
        "The call is lacking on {}",
        name_ranks(few), with_activities(model_.culprits));
    return conclude(JobVerdict::absent_rank,
                    "An NCCL call that most ranks have not made holds up " + with_activities(few));
  }

  /// If the model blames ranks in a barrier that holds half of the job or more, the ranks that they wait for.
  [[nodiscard]] std::vector<int> awaited_in_full_barrier() const {
    std::size_t in_barrier = 0;
    std::set<int> awaited;
    for (const Position& position : model_.positions) {
      if (position.kind != Position::Kind::host || result_.trial.step_at(position).op != Op::barrier)
        continue;
      ++in_barrier;
      if (std::ranges::binary_search(model_.culprits, position.rank))
        awaited.insert(position.waits_for.begin(), position.waits_for.end());
    }
    if (model_.cause != Cause::absent_rank || 2 * in_barrier < trace_.ranks.size()) return {};
    return {awaited.begin(), awaited.end()};
  }

  JobDiagnosis on_barrier(const std::vector<int>& outside) {
    only_suspect(united(model_.culprits, outside));
    diagnosis_.explanation = strformat(
        "Either {0} skipped the NCCL call, or {1} skipped the barrier, or they make the two in different "
        "orders.",
        name_ranks(model_.culprits), name_ranks(outside));
    return conclude(JobVerdict::cycle,
                    have(model_.culprits) + " waited in a barrier for " + with_activities(outside));
  }

  [[nodiscard]] bool in_init() const {
    return std::ranges::any_of(model_.positions, [&](const Position& position) {
      return !position.waits_for.empty() && result_.trial.step_at(position).op == Op::comm_init;
    });
  }

  [[nodiscard]] bool runs_two_comms() const {
    std::map<int, CommId> running;  // by rank
    return std::ranges::any_of(model_.positions, [&](const Position& position) {
      const Step& step = result_.trial.step_at(position);
      return position.kind == Position::Kind::stream && is_transfer(step.op) &&
             !seen_.observation.unstarted.contains({position.rank, position.step}) &&
             running.try_emplace(position.rank, step.comm).first->second != step.comm;
    });
  }

  /// What can hold up a call that every rank has started.
  [[nodiscard]] std::string_view causes_of_standstill() const {
    if (!seen_.observation.in_graphs.empty())
      return "The call is in a graph. So one of the graph's own kernels may be stuck, or else the platform.";
    if (runs_two_comms())
      return "A GPU runs calls of several communicators at once. So one call may be in another's way, "
             "or else the platform is at fault.";
    return "Suspect the platform (network, GPU, driver), or a kernel of the job's that leaves NCCL no room "
           "on a GPU.";
  }

  JobDiagnosis on_platform() {
    if (!is_complete() || !seen_.waited_enough()) {
      return undecided(JobVerdict::insufficient_evidence,
                       strformat("NCCL has made no progress for {}, and the recorded calls show no cause.",
                                 waiting_time()));
    }
    diagnosis_.explanation =
        strformat("Every rank has reached the oldest unfinished NCCL call, and it has not ended in {}.\n{}",
                  waiting_time(), causes_of_standstill());
    return conclude(JobVerdict::all_launched, "");
  }

  /// A thread is in an NCCL call that needs nothing more from any rank that was seen.
  JobDiagnosis on_unexplained_call() {
    const std::vector<int> starting = trace_.ranks_where(&RankFacts::in_init);
    // A healthy init takes seconds, so a job that is ended meanwhile has not waited enough.
    if (starting.empty() || seen_.waited < seen_.timeout) {
      return undecided(JobVerdict::insufficient_evidence,
                       strformat("NCCL has made no progress for {}, and the recorded calls show no cause.",
                                 waiting_time()));
    }
    return undecided(
        JobVerdict::stuck_in_init,
        strformat("{} been making a communicator for {}.\n{}", have(starting), waiting_time(),
                  is_complete()
                      ? "No member is lacking, so suspect the network set-up (NCCL_SOCKET_IFNAME, firewalls)."
                      : "The recordings do not show which member is lacking."));
  }

  const Trace& trace_;
  const Standstill& seen_;
  JobDiagnosis result_;
  const Diagnosis& model_ = result_.trial.prediction.diagnosis;
  Diagnosis& diagnosis_ = result_.diagnosis;
};

}  // namespace

JobDiagnosis judge_standstill(const Trace& trace) { return StandstillJudge(trace).run(); }

}  // namespace scn::evidence
