#include "scenarios/blame/situation/departure.hpp"

#include <algorithm>
#include <map>

#include "scenarios/blame/situation/rank_path.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
namespace {

/// How well the history shows that it is this rank which left the path.
enum class Proof : std::uint8_t { either_side, alone_in_new_call, back_on_path };

/// How a search looks at the calls.
enum class View : std::uint8_t { by_arguments, by_site, without_interludes };

class DepartureSearch {
 public:
  DepartureSearch(const Program& program, const History& history, const Dispute& dispute, View view)
      : program_(program), history_(history), dispute_(dispute), view_(view) {
    for (const auto& [rank, sequence] : dispute.calls) awaited_.insert(sequence.opposite(rank));
  }

  std::optional<Departure> run() {
    std::map<Proof, std::vector<Candidate>> found;
    for (const int rank : dispute_.ranks) {
      if (auto best = departure_of(rank)) found[best->proof].push_back(std::move(*best));
    }
    if (found.empty()) return std::nullopt;
    const auto& [proof, all] = *found.rbegin();
    Departure departure = all[0].departure;
    departure.peers = without(all[0].stayers->callers->in_loop, all[0].stayers->left_too);
    for (const Candidate& candidate : std::span(all).subspan(1)) {
      const Departure& other = candidate.departure;
      departure.ranks.push_back(other.ranks[0]);
      departure.sure &= other.expected.comm == departure.expected.comm && other.slips == departure.slips &&
                        !std::ranges::binary_search(departure.peers, other.ranks[0]);
    }
    departure.sure &= proof != Proof::either_side;
    // A peer that left its own path is no witness.
    for (const Candidate& rival : found[Proof::alone_in_new_call])
      departure.sure &= departure.peers != rival.departure.ranks;
    return departure;
  }

 private:
  /// The partners that made one call.
  struct Callers {
    std::vector<int> in_loop;    ///< it was due in their own loops
    std::size_t anew = 0;        ///< how many made it outside a loop
    bool has_long_step = false;  ///< one of those loops has several launches in its step
  };

  /// The partners that stayed in their loops, where a rank left its own.
  struct Stayers {
    const Callers* callers = nullptr;  ///< of the call that was due
    std::vector<int> left_too;         ///< those of them that make the rank's call first
    std::size_t count = 0;
    int first = 0;
  };

  struct Candidate {
    Proof proof;
    Departure departure;  ///< with no peers yet, since they may be many
    const Stayers* stayers;
  };

  const RankPath& whole_path_of(int rank) {
    return whole_paths_.try_emplace(rank, program_, history_.ranks[rank], view_ == View::by_site)
        .first->second;
  }

  const RankPath& path_of(int rank) {
    const RankPath& whole = whole_path_of(rank);
    if (view_ != View::without_interludes) return whole;
    if (const auto known = short_paths_.find(rank); known != short_paths_.end()) return known->second;
    const auto was_met = [&](std::size_t index) {
      const std::span<const int> partners = whole.sequences[index].partners(program_);
      const PastCall& call = *whole.calls[index];
      return whole_path_of(partners.front() != rank ? partners.front() : partners.back())
                 .index_of(whole.sequences[index].opposite(rank), call.turn, call.step) != kNoCall;
    };
    return short_paths_.emplace(rank, whole.without_interludes(was_met)).first->second;
  }

  /// Ranks that leave a loop together ask the same question, so each answer is kept.
  const Callers& callers_of(int rank, Sequence sequence, std::uint64_t turn, const Step& like) {
    const Sequence opposite = sequence.opposite(rank);
    const auto [entry, added] = callers_.try_emplace({sequence, opposite, turn, Signature::of(like)});
    Callers& callers = entry->second;
    for (const int partner : added ? sequence.partners(program_) : std::span<const int>()) {
      const RankPath& path = path_of(partner);
      const std::size_t index = path.index_of(opposite, turn, like);
      if (index == kNoCall) continue;
      const CallLoop* const loop = path.loop_leading_to(index);
      loop != nullptr ? callers.in_loop.push_back(partner) : void(++callers.anew);
      callers.has_long_step |= loop != nullptr && path.launches_in_step(*loop) > 1;
    }
    if (added) std::ranges::sort(callers.in_loop);
    return callers;
  }

  /// The rank made the call at `loop.end`, where the one of a step before was due again.
  const Stayers& stayers_at(int rank, const CallLoop& loop) {
    const RankPath& path = path_of(rank);
    const RankPath& whole = whole_path_of(rank);
    const PastCall& made = *path.calls[loop.end];
    const PastCall& due = *path.calls[loop.end - loop.period];
    const Sequence made_in = path.sequences[loop.end];
    const Sequence due_in = path.sequences[loop.end - loop.period];
    const auto last_step = std::span(whole.sequences)
                               .first(whole.index_of(made_in, made.turn))
                               .subspan(whole.index_of(due_in, due.turn));
    const std::uint64_t turn = due.turn + std::ranges::count(last_step, due_in);
    const Callers& callers = callers_of(rank, due_in, turn, due.step);
    const auto [entry, added] = stayers_.try_emplace(
        {&callers, made_in, made_in.opposite(rank), made.turn, Signature::of(made.step)});
    Stayers& stayers = entry->second;
    if (!added) return stayers;
    stayers.callers = &callers;
    for (const int other : made_in.is_p2p() ? std::span<const int>(&rank, 1) : made_in.partners(program_)) {
      const RankPath& own = whole_path_of(other);
      if (has_rank(callers.in_loop, other) &&
          own.index_of(made_in, made.turn, made.step) < own.index_of(due_in.opposite(rank), turn))
        stayers.left_too.push_back(other);
    }
    std::ranges::sort(stayers.left_too);
    stayers.count = callers.in_loop.size() - stayers.left_too.size();
    if (stayers.count > 0)
      stayers.first = *std::ranges::find_if(callers.in_loop,
                                            [&](int other) { return !has_rank(stayers.left_too, other); });
    return stayers;
  }

  /// Judges the rank's last few loops. Earlier ones ended too long ago to explain a hang.
  std::optional<Candidate> departure_of(int rank) {
    constexpr std::size_t kMostLoops = 16;
    const RankPath& path = path_of(rank);
    std::multimap<std::size_t, const CallLoop*, std::greater<>> by_end;
    for (const CallLoop& loop : path.loops) {
      if (loop.end < path.made) by_end.emplace(loop.end, &loop);
    }
    std::optional<Candidate> best;
    std::size_t judged = 0;
    for (const auto& [end, loop] : by_end) {
      if (judged++ == kMostLoops) break;
      auto found = path.ends_anew(*loop) ? judge_end_of(rank, *loop) : std::nullopt;
      if (found && (!best || found->proof >= best->proof)) best = std::move(found);
    }
    return best;
  }

  std::optional<Candidate> judge_end_of(int rank, const CallLoop& loop) {
    const RankPath& path = path_of(rank);
    const std::size_t due = loop.end - loop.period;
    const PastCall& made = *path.calls[loop.end];
    const PastCall& expected = *path.calls[due];
    const Sequence made_in = path.sequences[loop.end];
    const Sequence due_in = path.sequences[due];
    const Stayers& stayed = stayers_at(rank, loop);
    if (stayed.count == 0) return std::nullopt;

    // All members of another communicator may have left their loops together, and made a call that is right.
    const bool is_of_step = path.has_call(made_in, made.step, due, loop.end);
    const Callers& went = callers_of(rank, made_in, made.turn, made.step);
    const std::size_t left = went.anew + (is_of_step ? 0 : went.in_loop.size()) + (made_in.is_p2p() ? 1 : 0);
    const auto members = [&](Sequence sequence) {
      return sequence.is_p2p() ? 2 : sequence.partners(program_).size();
    };
    const int peer = stayed.first;
    const bool needs_peer =
        made_in.is_p2p() ? made_in.peer == peer : program_.comms[made_in.comm].local_rank(peer) >= 0;
    if (left == members(made_in) && !needs_peer) return std::nullopt;

    const std::vector<Alignment> alignments = alignments_at(rank, loop);
    if (alignments.empty()) return std::nullopt;
    Departure departure{
        {rank}, {}, {}, 1, made.step, expected.step, rank, loop.steps(), path.launches_in_step(loop)};
    departure.take_best(alignments, history_.ranks[rank].ends_here);
    // A rank that has not come back to the loop may have left it early.
    if (!alignments[0].confirmed() && awaited_.contains(due_in)) departure.slips.insert(Slip::skipped_call);
    if (!alignments[0].confirmed() && made.step.op != expected.step.op)
      departure.slips.erase(Slip::changed_call);
    if (departure.slips.empty()) return std::nullopt;
    const std::optional<Departure> by_peer = compare_with_peer(program_, history_, rank, due_in, peer);
    const bool peer_decides =
        by_peer && by_peer->slips.size() == 1 && std::ranges::includes(departure.slips, by_peer->slips);
    if (peer_decides) departure.slips = by_peer->slips;
    // A call that the peers make too is not extra, but early.
    const bool peers_make_it = made_in == due_in ? by_peer && by_peer->slips == std::set{Slip::swapped_calls}
                                                 : left == members(made_in);
    if (departure.slips == std::set{Slip::extra_call} && peers_make_it)
      departure.slips = {Slip::swapped_calls};

    const bool has_majority = 2 * stayed.count > members(due_in);
    // If the peer too makes this call now and then, it may have skipped it here.
    const bool is_occasional = departure.slips.contains(Slip::extra_call) && !is_of_step &&
                               whole_path_of(peer).has_call(made_in.opposite(rank), made.step);
    const bool is_alone = left <= stayed.count && !is_occasional;
    const Alignment& best = alignments[0];
    const bool is_back = best.confirmed() && (best.fits_all || best.alike >= loop.period) &&
                         (best.slip != Slip::skipped_call || best.fitted > 1) &&
                         (best.slip != Slip::extra_call || best.alike >= best.calls);
    // The history does not show who miscounted if a step has one launch, or if the peer leaves its loop a
    // little later.
    const bool peer_follows = by_peer && by_peer->slips == std::set{Slip::skipped_call};
    const bool has_steps =
        (path.launches_in_step(loop) > 1 && stayed.callers->has_long_step && !peer_follows) ||
        (peer_decides && departure.slips.contains(Slip::changed_call));
    const Proof proof = has_majority || (is_alone && is_back) ? Proof::back_on_path
                        : is_alone && has_steps               ? Proof::alone_in_new_call
                                                              : Proof::either_side;
    return Candidate{proof, std::move(departure), &stayed};
  }

  /// The alignments with the loop's next steps that would lead to the dispute.
  std::vector<Alignment> alignments_at(int rank, const CallLoop& loop) {
    const RankPath& path = path_of(rank);
    const auto due = [&](std::size_t offset) { return loop.end - loop.period + offset % loop.period; };
    // A rank that is back in its loop also groups its calls as before.
    const auto key_at = [&](std::size_t index) {
      return path.keys[index] + (path.calls[index]->joined ? 1 : 0);
    };
    std::vector<std::uint64_t> made(std::min(path.keys.size() - loop.end, kMostCallsAligned));
    std::vector<std::uint64_t> expected(2 * made.size() + loop.period);
    for (std::size_t offset = 0; offset < made.size(); ++offset) made[offset] = key_at(loop.end + offset);
    for (std::size_t offset = 0; offset < expected.size(); ++offset) expected[offset] = key_at(due(offset));
    std::vector<Alignment> alignments = align(made, expected);
    // The rank may also have gone on to calls that no earlier step has.
    for (const Slip slip : {Slip::skipped_call, Slip::extra_call, Slip::changed_call})
      alignments.push_back({slip, 1, 0, 0, false});
    std::erase_if(alignments, [&](const Alignment& one) {
      const bool in_one_sequence = path.sequences[loop.end] == path.sequences[due(0)];
      const bool same_arguments =
          Signature::of(path.calls[loop.end]->step) == Signature::of(path.calls[due(0)]->step);
      if (one.slip == Slip::changed_call && (!in_one_sequence || same_arguments)) return true;
      if (one.slip == Slip::skipped_call && one.calls >= std::max<std::size_t>(loop.period, 2)) return true;
      for (std::size_t offset = 0; offset < one.calls; ++offset) {
        if (one.slip == Slip::skipped_call
                ? awaited_.contains(path.sequences[due(offset)])
                : dispute_.calls.contains({rank, path.sequences[loop.end + offset]}))
          return false;
      }
      return true;
    });
    return alignments;
  }

  const Program& program_;
  const History& history_;
  const Dispute& dispute_;
  View view_;
  std::set<Sequence> awaited_;  ///< the sequences that the disputed calls meet
  std::map<int, RankPath> whole_paths_;
  std::map<int, RankPath> short_paths_;
  std::map<std::tuple<const Callers*, Sequence, Sequence, std::uint64_t, Signature>, Stayers> stayers_;
  std::map<std::tuple<Sequence, Sequence, std::uint64_t, Signature>, Callers> callers_;
};

}  // namespace

std::optional<Departure> find_departure(const Program& program, const History& history,
                                        const Dispute& dispute) {
  if (history.ranks.empty()) return std::nullopt;
  std::optional<Departure> unsure;
  // Sites tell like calls apart. They come second, since two branches may make the same call.
  for (const View view : {View::by_arguments, View::by_site, View::without_interludes}) {
    std::optional<Departure> found = DepartureSearch(program, history, dispute, view).run();
    if (found && found->sure && found->calls > 1 && view != View::without_interludes) {
      // An interlude soon after a small slip makes a long one fit better.
      std::optional<Departure> smaller =
          DepartureSearch(program, history, dispute, View::without_interludes).run();
      if (smaller && smaller->sure && smaller->ranks == found->ranks && smaller->calls < found->calls)
        return smaller;
    }
    if (found && found->sure) return found;
    if (!unsure) unsure = std::move(found);
  }
  return unsure;
}

bool calls_in_or_after_loop(const Program& program, const History& history, int rank, Sequence sequence) {
  const RankPath path(program, history.ranks[rank], false);
  return path.was_just_interrupted() || std::ranges::any_of(path.loops, [&](const CallLoop& loop) {
           const auto last_step_and_next = std::span(path.sequences)
                                               .first(std::min(loop.end + 1, path.sequences.size()))
                                               .subspan(loop.end - loop.period);
           return std::ranges::count(last_step_and_next, sequence) > 0;
         });
}

}  // namespace scn
