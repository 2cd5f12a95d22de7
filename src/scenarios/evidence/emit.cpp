#include "scenarios/evidence/emit.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "scenarios/evidence/pairing.hpp"
#include "scenarios/language/print.hpp"

namespace scn::evidence {
namespace {

constexpr std::size_t kMostRanks = 16;
constexpr std::size_t kFewCalls = 16;
constexpr std::size_t kCallsOfHealthyJob = 32;
constexpr std::uint64_t kMostBytes = 1U << 20U;

std::size_t calls_in(const Job& job) {
  std::size_t calls = 0;
  for (const JobRank& rank : job.ranks) calls += rank.calls.size();
  return calls;
}

/// Without what completes before the hang, and what lies behind the last call that it involves.
Job around_the_fault(const Trial& trial) {
  std::vector<std::size_t> from(trial.job.ranks.size(), JobProgram::kNoCall);
  std::vector<std::size_t> to(trial.job.ranks.size(), 0);
  for (const Position& position : trial.prediction.diagnosis.positions) {
    const std::size_t index = trial.built.call_at(position.rank, position.step);
    if (index == JobProgram::kNoCall) continue;
    const auto rank = static_cast<std::size_t>(position.rank);
    from[rank] = std::min(from[rank], index);
    to[rank] = std::max(to[rank], index);
  }
  return drop_matched(trial.job, from, to);
}

Job last_calls(const Job& job) {
  std::vector<std::size_t> from;
  for (const JobRank& rank : job.ranks)
    from.push_back(rank.calls.size() - std::min(rank.calls.size(), kCallsOfHealthyJob));
  return drop_matched(job, from);
}

/// Size matters only to a mismatch, and to a send that no receive may be posted for.
Job with_small_buffers(const Job& job, bool keep_p2p) {
  return filter_calls(job, [&](int, std::size_t, Call& call) {
    const std::uint64_t most = kMostBytes / size_of(call.type) / job.comms[call.comm].members.size();
    if (!call.differs && !(keep_p2p && is_p2p(call.op)))
      call.count = std::min(std::uint64_t{call.count}, std::max<std::uint64_t>(most, 1));
    return true;
  });
}

/// The culprits, the ranks on the chain of waits, and then others up to a number that one machine can run.
std::vector<int> leading_ranks(const Diagnosis& diagnosis) {
  constexpr std::size_t kCompany = 4;
  std::set<int> ranks(diagnosis.culprits.begin(), diagnosis.culprits.end());
  const std::size_t wanted = std::max(kCompany, 2 * ranks.size() + 1);
  for (const bool causal : {true, false}) {
    for (const Wait& wait : diagnosis.waits) {
      if (wait.causal == causal && ranks.size() < wanted) ranks.insert(diagnosis.positions[wait.from].rank);
    }
  }
  for (const Position& position : diagnosis.positions) {
    if (ranks.size() < wanted) ranks.insert(position.rank);
  }
  return {ranks.begin(), ranks.end()};
}

/// `ranks`, which is sorted, become 0, 1 and so on.
Job restricted(const Job& job, const std::vector<int>& ranks) {
  const auto number_of = [&](int rank) {
    return static_cast<int>(std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin());
  };
  const auto stays = [&](int rank) { return std::binary_search(ranks.begin(), ranks.end(), rank); };
  Job small = filter_calls(job, [&](int rank, std::size_t, Call& call) {
    const std::vector<int>& members = job.comms[call.comm].members;
    if (!stays(rank) || (is_p2p(call.op) && !stays(members[call.peer]))) return false;
    call.peer = static_cast<std::uint16_t>(
        stays(members[call.peer]) ? std::count_if(members.begin(), members.begin() + call.peer, stays) : 0);
    return true;
  });
  for (JobComm& comm : small.comms) {
    std::erase_if(comm.members, [&](int rank) { return !stays(rank); });
    for (int& member : comm.members) member = number_of(member);
  }
  std::vector<JobRank> kept;
  kept.reserve(ranks.size());
  for (const int rank : ranks) kept.push_back(std::move(small.rank(rank)));
  small.ranks = std::move(kept);
  return small;
}

/// Only the calls that wait for the culprits and for nobody else.
Job direct_waits(const Job& job, const std::vector<int>& culprits) {
  std::set<std::pair<CommId, int>> waiting;
  for (int rank = 0; rank < job.size(); ++rank) {
    for (const Call& call : job.rank(rank).calls) {
      if (call.unpaired && !is_p2p(call.op)) waiting.emplace(call.comm, rank);
    }
  }
  const auto blamed = [&](int rank) { return std::binary_search(culprits.begin(), culprits.end(), rank); };
  return filter_calls(job, [&](int, std::size_t, const Call& call) {
    const std::vector<int>& members = job.comms[call.comm].members;
    const auto present = [&](int rank) { return blamed(rank) || waiting.contains({call.comm, rank}); };
    return call.unpaired && (is_p2p(call.op) ? blamed(members[call.peer])
                                             : std::all_of(members.begin(), members.end(), present));
  });
}

/// A change stays only if `check` then finds the analysis's fault, and no less surely.
class Emitter {
 public:
  explicit Emitter(const Analysis& analysis)
      : analysis_(analysis),
        cause_(analysis.trial.cause()),
        culprits_(analysis.trial.prediction.diagnosis.culprits) {}

  std::string run() && {
    const Trial& found = analysis_.trial;
    const bool faulty = !analysis_.diagnosis.culprits.empty() || !analysis_.suspects.empty();
    trial_ = Trial(faulty ? found.job : last_calls(found.job), {.one_stream = found.shape.one_stream});
    if (faulty) {
      simplify(found);
    } else {
      cause_ = trial_.cause();
      culprits_ = trial_.prediction.diagnosis.culprits;
    }
    attempt(with_small_buffers(trial_.job, faulty && trial_.prediction.verdict == Verdict::may_hang));
    return print();
  }

 private:
  void simplify(const Trial& found) {
    if (cause_ == Cause::mismatch) {
      attempt(filter_calls(found.job, [](int, std::size_t, const Call& call) { return call.differs; }));
    } else {
      attempt(around_the_fault(found));
    }
    attempt(trial_.job, {.one_stream = true});
    if (cause_ == Cause::absent_rank && (!shows_fault(trial_) || calls_in(trial_.job) > kFewCalls)) {
      if (attempt(direct_waits(found.job, culprits_))) attempt(around_the_fault(trial_));
    }
    if (trial_.job.ranks.size() > kMostRanks) drop_ranks();
    // NCCL connects two ranks on first use, and until then even a small send waits for its receive.
    if (trial_.prediction.verdict == Verdict::may_hang) {
      Trial cold(trial_.job, {.one_stream = trial_.shape.one_stream, .warm = false});
      if (shows_fault(cold) && cold.prediction.verdict == Verdict::hang) trial_ = std::move(cold);
    }
  }

  [[nodiscard]] bool shows_fault(const Trial& trial) const {
    return trial.cause() == cause_ && trial.prediction.diagnosis.culprits == culprits_;
  }

  bool attempt(Job job) { return attempt(std::move(job), trial_.shape); }
  bool attempt(Job job, ProgramShape shape) {
    Trial next(std::move(job), shape);
    const bool as_sure =
        next.prediction.verdict == trial_.prediction.verdict || next.prediction.verdict == Verdict::hang;
    const bool better = shows_fault(next) && (as_sure || !shows_fault(trial_));
    if (better) trial_ = std::move(next);
    return better;
  }

  void drop_ranks() {
    const std::vector<int> ranks = leading_ranks(trial_.prediction.diagnosis);
    const std::vector<int> before = culprits_;
    for (int& rank : culprits_)
      rank = static_cast<int>(std::lower_bound(ranks.begin(), ranks.end(), rank) - ranks.begin());
    if (attempt(restricted(trial_.job, ranks))) {
      story_ = strformat("\nRanks 0..{} here are the job's {}.", ranks.size() - 1, rank_ranges(ranks, 0));
    } else {
      culprits_ = before;
    }
  }

  [[nodiscard]] std::string print() const {
    const std::vector<int>& culprits = analysis_.diagnosis.culprits;
    PrintOptions options{.expect = trial_.prediction.verdict};
    options.story = strformat(
        "From a job's {}: {}{}.\nOnly the calls that bear on that are here, and large buffers are reduced.{}",
        analysis_.coverage.kind == EvidenceKind::nccl_log ? "NCCL logs" : "flight-recorder dumps",
        name_of(analysis_.verdict), culprits.empty() ? "" : ", " + name_ranks(culprits), story_);
    if (!analysis_.suspects.empty()) {
      options.story +=
          strformat("\nThe evidence of {} is missing or cut, so a fault here may not be the job's.",
                    name_ranks(analysis_.suspects));
    }
    options.note = [&](int rank, StepIndex step) -> std::string {
      const std::size_t index = trial_.built.call_at(rank, step);
      if (index == JobProgram::kNoCall || trial_.built.program.steps_of(rank)[step].op == Op::group_start ||
          trial_.built.program.steps_of(rank)[step].op == Op::group_end) {
        return {};
      }
      return trial_.job.cite(trial_.job.rank(rank).calls[index].origin);
    };
    return print_scenario(trial_.built.program, options);
  }

  const Analysis& analysis_;
  Cause cause_;
  std::vector<int> culprits_;
  Trial trial_;
  std::string story_;
};

}  // namespace

std::string emit_scenario(const Analysis& analysis) {
  if (analysis.trial.job.ranks.empty())
    throw InputError("the evidence identifies no rank, so there is no scenario to write");
  return Emitter(analysis).run();
}

}  // namespace scn::evidence
