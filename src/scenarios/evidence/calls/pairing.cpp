#include "scenarios/evidence/calls/call_table.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "scenarios/program/matching.hpp"

namespace scn::evidence {
namespace {

/// CUDA queues about a thousand launches before it blocks the host.
constexpr std::size_t kMostLaunchesAhead = 4096;

/// One rank's sequence of calls.
struct Partner {
  int rank = 0;
  Matching::Calls calls;
};
/// The sequences that meet: those of a communicator's members, or of one sender and its receiver.
using Partners = std::vector<Partner>;

/// An init counts as the first collective of its communicator.
Matching match_calls(const CallTable& job) {
  Matching matching;
  for (const JobRank& rank : job.ranks) {
    std::map<Sequence, std::vector<StepIndex>> calls;
    StepIndex index = 0;
    for (const JobCall& call : rank.calls)
      calls[Sequence::of_transfer(call, job.comms[call.comm].members)].push_back(index++);
    matching.add_rank(calls);
  }
  return matching;
}

std::vector<Partners> partners_of(const CallTable& job, const Matching& matching) {
  std::vector<Partners> all(job.comms.size());
  for (std::size_t comm = 0; comm < job.comms.size(); ++comm) {
    for (const int rank : job.comms[comm].members)
      all[comm].push_back({rank, matching.calls(rank, {static_cast<CommId>(comm)})});
  }
  for (int rank = 0; rank < job.size(); ++rank) {
    for (const Sequence sequence : matching.sequences(rank)) {
      const Partner own{rank, matching.calls(rank, sequence)};
      const Partner peer{sequence.peer, matching.calls(sequence.peer, sequence.opposite(rank))};
      if (sequence.kind == Sequence::Kind::send) all.push_back({own, peer});
      if (sequence.kind == Sequence::Kind::recv && peer.calls.empty()) all.push_back({peer, own});
    }
  }
  return all;
}

/// A send, or a part of a call with a root, can end in a buffer.
bool needs_partners(const JobCall& call) { return call.op != Op::send && !has_root(call.op); }

/// In a hang, ranks that run the same code mostly stop at the same call.
bool ends_raggedly(const Partners& partners) {
  constexpr std::size_t kFewestEnds = 4;
  std::set<std::size_t> ends;
  for (const Partner& partner : partners) ends.insert(partner.calls.size());
  return ends.size() >= kFewestEnds && 4 * ends.size() > 3 * partners.size();
}

/// For each rank, how many of its first calls complete even if every call waits for all its partners and for
/// all before it. Those are no part of any hang. The count ends at the rank's first group, send or receive.
std::vector<std::size_t> harmless_calls(const CallTable& job) {
  std::vector<std::size_t> passed(job.ranks.size());
  std::vector<std::size_t> arrived(job.comms.size());
  std::vector<int> moved(job.ranks.size());
  std::iota(moved.begin(), moved.end(), 0);
  while (!moved.empty()) {
    const std::span<const JobCall> rest =
        std::span(job.rank(moved.back()).calls).subspan(passed[moved.back()]);
    moved.pop_back();
    if (rest.empty() || !is_collective(rest[0].op) || (rest.size() > 1 && rest[1].joined)) continue;
    const std::vector<int>& members = job.comms[rest[0].comm].members;
    if (++arrived[rest[0].comm] != members.size()) continue;
    arrived[rest[0].comm] = 0;
    for (const int member : members) ++passed[member];
    moved.insert(moved.end(), members.begin(), members.end());
  }
  return passed;
}

class Pairer {
 public:
  explicit Pairer(CallTable& job) : job_(job), kind_(*job.coverage.kind), kept_(job.ranks.size()) {}

  std::vector<std::vector<NumberedCall>> run() {
    const Matching matching = match_calls(job_);
    std::vector<Partners> all_partners = partners_of(job_, matching);
    for (Partners& partners : all_partners) {
      std::ranges::stable_sort(partners, std::greater(), [](const Partner& one) { return one.calls.size(); });
      if (kind_.shows_streams) note_started(partners);
    }
    for (std::size_t comm = 0; comm < job_.comms.size(); ++comm) note_behind(all_partners[comm]);
    for (const Partners& partners : all_partners) walk(partners);
    std::vector<std::vector<NumberedCall>> latest(job_.ranks.size());
    for (int rank = 0; rank < job_.size(); ++rank) {
      std::vector<JobCall>& calls = job_.rank(rank).calls;
      const std::size_t first = calls.size() - std::min(calls.size(), history_length(job_.ranks.size()));
      latest[rank].reserve(calls.size() - first);
      for (std::size_t index = first; index < calls.size(); ++index)
        latest[rank].push_back({calls[index], matching.turn(rank, index)});
      calls = kept_calls(rank);
    }
    for (const auto& [rank, reason] : cut_) job_.mark_cut(rank, {reason});
    if (!skipping_.empty()) {
      job_.coverage.left_out = true;
      job_.coverage.notes.push_back(
          strformat("A send or a call with a root completed, though its partner is lacking on {}.",
                    name_ranks({skipping_.begin(), skipping_.end()})));
    }
    return latest;
  }

 private:
  /// A kept call stays in a group only with the kept calls of its own group.
  [[nodiscard]] std::vector<JobCall> kept_calls(int rank) const {
    const std::vector<JobCall>& all = job_.rank(rank).calls;
    std::vector<JobCall> calls;
    auto after_previous = all.begin();
    for (const auto& [index, call] : kept_[rank]) {
      const auto end = all.begin() + index + 1;
      const bool joined =
          !calls.empty() && std::all_of(after_previous, end, [](JobCall each) { return each.joined; });
      calls.emplace_back(call).joined = joined;
      after_previous = end;
    }
    return calls;
  }

  /// Whether a call lies too far back to be unfinished. A rank blocks once CUDA's queue of launches is full,
  /// so a hang lies near the end. A wide job also sheds the calls that are harmless.
  [[nodiscard]] bool is_long_past(const Partner& partner, std::size_t k) const {
    constexpr std::size_t kCallsKeptInAll = 400'000;
    const std::size_t kept =
        std::clamp<std::size_t>(kCallsKeptInAll / job_.ranks.size(), 64, kMostLaunchesAhead);
    if (kind_.shows_completion) return false;
    const std::size_t later = job_.rank(partner.rank).calls.size() - 1 - partner.calls[k];
    return later >= kept ||
           (partner.calls[k] < harmless_[partner.rank] && later >= kCallsKeptInAll / 8 / job_.ranks.size());
  }

  void note_behind(const Partners& members) {
    const auto collectives = [&](const Partner& member) {
      const bool has_init = !member.calls.empty() && call_at(member, 0).op == Op::comm_init;
      return member.calls.size() - (has_init ? 1 : 0);
    };
    for (const Partner& member : members) {
      JobRank& rank = job_.rank(member.rank);
      rank.behind |= rank.is_complete() && collectives(member) < collectives(members.front());
    }
  }

  [[nodiscard]] const JobCall& call_at(const Partner& partner, std::size_t k) const {
    return job_.rank(partner.rank).calls[partner.calls[k]];
  }

  /// A call that finished on one rank has started on its partners, after all before it on their streams.
  void note_started(const Partners& partners) {
    const auto finished = std::ranges::find_if(partners, [&](const Partner& partner) {
      return !partner.calls.empty() && call_at(partner, partner.calls.size() - 1).finished;
    });
    if (finished == partners.end()) return;
    const std::size_t k = finished->calls.size() - 1;
    for (const Partner& partner : partners) {
      if (k >= partner.calls.size() ||
          !(call_at(partner, k).finished || needs_partners(call_at(*finished, k))))
        continue;
      std::size_t launch = partner.calls[k];
      while (launch > 0 && job_.rank(partner.rank).calls[launch].joined) --launch;
      std::size_t& latest = started_[{partner.rank, call_at(partner, k).stream}];
      latest = std::max(latest, launch);
    }
  }

  /// Whether every partner must have made this call.
  [[nodiscard]] bool proves_partners(const Partner& partner, std::size_t k) const {
    const JobCall& call = call_at(partner, k);
    if (!needs_partners(call)) return false;
    const auto later = started_.find({partner.rank, call.stream});
    return call.finished ||
           (call.op != Op::comm_init && later != started_.end() && partner.calls[k] < later->second);
  }

  /// Lines that a log lost before call `k` shift the rest, which then differ from their partners. That shows
  /// where the rest equal the last calls of a peer, which could not have got so far without the lost ones.
  bool explain_by_lost_lines(std::span<const Partner> present, std::size_t k) {
    const Partner& longest = present.front();
    if (!proves_partners(longest, longest.calls.size() - 1) &&
        launches_from(longest, k) <= kMostLaunchesAhead)
      return false;
    std::vector<int> shifted;
    for (const Partner& partner : present) {
      if (agree(call_at(longest, k), call_at(partner, k))) continue;
      const std::size_t lost = longest.calls.size() - partner.calls.size();
      const std::size_t last = partner.calls.size() - 1;
      if (lost == 0 || !agree(call_at(longest, last + lost), call_at(partner, last))) return false;
      shifted.push_back(partner.rank);
    }
    for (const int rank : shifted) cut_.emplace(rank, Doubt::Kind::lost_in_middle);
    return !shifted.empty();
  }

  void walk(const Partners& partners) {
    if (kind_.may_lose_calls && ends_raggedly(partners)) {
      mark_cut(std::span<const Partner>(partners).subspan(1), Doubt::Kind::ragged_ends);
    }
    std::span<const Partner> present = partners;
    bool kept_unpaired = false;
    bool skipped = false;
    std::size_t marked = 0;
    for (std::size_t k = 0; k < partners.front().calls.size(); ++k) {
      while (present.back().calls.size() <= k) present = present.first(present.size() - 1);
      const std::span<const Partner> lacking = std::span<const Partner>(partners).subspan(present.size());
      const JobCall* sized = &call_at(present.front(), k);
      std::size_t finished = 0;
      bool passed = false;

      bool differs = false;
      for (const Partner& partner : present) {
        const JobCall& call = call_at(partner, k);
        finished += call.finished ? 1 : 0;
        passed = passed || is_long_past(partner, k);
        differs = differs || !agree(*sized, call);
        if (sized->any_size) sized = &call;
      }
      if (differs && kind_.may_lose_calls && explain_by_lost_lines(present, k)) return;
      if (differs) return keep(present, k, true, !lacking.empty());
      if (lacking.empty()) {
        if (finished == 0 && !passed) keep(present, k, false, false);
      } else if (std::ranges::any_of(present,
                                     [&](const Partner& partner) { return proves_partners(partner, k); })) {
        mark_cut(lacking.first(lacking.size() - marked), Doubt::Kind::peers_completed_more);
        marked = lacking.size();
      } else if (finished == present.size()) {
        if (!std::exchange(skipped, true)) {
          for (const Partner& partner : lacking) skipping_.insert(partner.rank);
        }
      } else if (!std::exchange(kept_unpaired, true)) {
        keep(present, k, false, true);
        if (launches_from(present.front(), k) > kMostLaunchesAhead) {
          mark_cut(lacking, Doubt::Kind::peers_went_on);
        }
      }
    }
  }

  [[nodiscard]] std::size_t launches_from(const Partner& partner, std::size_t k) const {
    const std::vector<JobCall>& calls = job_.rank(partner.rank).calls;
    if (partner.calls.size() - k <= kMostLaunchesAhead) return 0;
    // Guessed groups can be endless, and no real one has this many calls to one peer.
    if (is_p2p(call_at(partner, k).op)) return partner.calls.size() - k;
    return static_cast<std::size_t>(std::count_if(calls.begin() + partner.calls[k], calls.end(),
                                                  [](const JobCall& call) { return !call.joined; }));
  }

  void mark_cut(std::span<const Partner> some, Doubt::Kind reason) {
    for (const Partner& partner : some) cut_.emplace(partner.rank, reason);
  }

  /// Keeps the k-th calls. The minority of a mismatch is blamed, so a call of unknown size takes the
  /// size of the calls that it agrees with. If it suits several sizes it is left out, and has no vote.
  void keep(std::span<const Partner> present, std::size_t k, bool differs, bool unpaired) {
    constexpr std::size_t kMostVotes = 64;
    std::vector<JobCall> votes;
    std::vector<std::pair<const Partner*, JobCall>> voters;
    for (const bool any_size : {false, true}) {
      for (const Partner& partner : present) {
        JobCall call = call_at(partner, k);
        if (call.any_size != any_size) continue;
        const auto suits = [&](const JobCall& vote) { return agree(vote, call); };
        if (any_size && std::ranges::count_if(votes, suits) > 1) continue;
        if (const auto vote = std::ranges::find_if(votes, suits); vote != votes.end()) {
          call.count = vote->count;
          call.type = vote->type;
        } else if (votes.size() < kMostVotes) {
          votes.push_back(call);
        }
        voters.emplace_back(&partner, call);
      }
    }
    for (auto& [partner, call] : voters) {
      call.differs = differs;
      call.unpaired = unpaired || voters.size() < present.size();
      kept_[partner->rank].emplace(partner->calls[k], call);
    }
  }

  CallTable& job_;
  const EvidenceKind& kind_;
  std::vector<std::map<StepIndex, JobCall>> kept_;  // by rank, then index
  std::vector<std::size_t> harmless_ = harmless_calls(job_);
  std::map<int, Doubt::Kind> cut_;
  std::set<int> skipping_;
  std::map<std::pair<int, StreamId>, std::size_t> started_;  // the first call of the latest such launch
};

}  // namespace

bool agree(JobCall one, const JobCall& other) {
  if (one.any_size || other.any_size) {
    one.count = other.count;
    one.type = other.type;
  }
  return Signature::of(one) == Signature::of(other);
}

std::vector<std::vector<NumberedCall>> drop_matched(CallTable& job) { return Pairer(job).run(); }

}  // namespace scn::evidence
