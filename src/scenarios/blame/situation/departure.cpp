#include "scenarios/blame/situation/departure.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <map>

namespace scn {
namespace {

constexpr std::size_t kNoCall = SIZE_MAX;

/// One rank's history, with its loops.
class RankPath {
 public:
  /// With `by_site`, calls from different places in the code are unlike.
  RankPath(const Program& program, const RankHistory& history, bool by_site)
      : calls(history.calls), made(calls.size() - history.still_to_come) {
    for (const PastCall& call : calls) {
      const Sequence sequence = sequences.emplace_back(sequence_of(program, call.step).value_or(Sequence()));
      by_sequence[sequence].push_back(keys.size());
      keys.push_back(
          boost::hash_value(std::tuple(sequence.comm, sequence.kind, sequence.peer,
                                       key_of_arguments(call.step), by_site ? call.step.line : 0)));
    }
    loops = find_loops(keys);
    loop_around_.assign(calls.size(), kNoCall);
    for (std::size_t number = 0; number < loops.size(); ++number) {
      const CallLoop& loop = loops[number];
      for (std::size_t& around : std::span(loop_around_).first(loop.end).subspan(loop.start + loop.period)) {
        if (around == kNoCall || loops[around].start > loop.start) around = number;
      }
    }
  }

  [[nodiscard]] std::size_t index_of(Sequence sequence, std::uint64_t turn) const {
    const auto found = by_sequence.find(sequence);
    if (found == by_sequence.end()) return kNoCall;
    const std::uint64_t offset = turn - calls[found->second[0]].turn;
    return offset < found->second.size() ? found->second[offset] : kNoCall;
  }

  /// The loop that leads from the previous call of the sequence to this call; null if there is none.
  [[nodiscard]] const CallLoop* loop_leading_to(std::size_t index) const {
    if (loop_around_[index] == kNoCall) return nullptr;
    const CallLoop& loop = loops[loop_around_[index]];
    const std::size_t previous = index_of(sequences[index], calls[index].turn - 1);
    return previous != kNoCall && previous >= loop.start ? &loop : nullptr;
  }

  [[nodiscard]] std::size_t launches_in_step(const CallLoop& loop) const {
    return std::ranges::count(std::span(calls).subspan(loop.start, loop.period), false, &PastCall::joined);
  }

  /// Whether the loop ends in a way that is new. An inner loop ends in the same way in every outer step.
  [[nodiscard]] bool ends_anew(const CallLoop& loop) const {
    const bool went_on = loop.end + 1 < made;
    const auto is_outer = [&](const CallLoop& other) {
      return other.start + (went_on ? 0 : other.period) <= loop.end && loop.end < other.end &&
             other.period > loop.period && other.start < loop.end;
    };
    if (std::ranges::any_of(loops, is_outer)) return false;
    const auto last_steps = std::span(keys).subspan(loop.end - 3 * loop.period, 3 * loop.period + 1);
    const auto ends_alike = [&](const CallLoop& other) {
      return &other != &loop && other.period == loop.period && other.end < made &&
             std::ranges::equal(last_steps,
                                std::span(keys).subspan(other.end - 3 * loop.period, last_steps.size()));
    };
    return std::ranges::none_of(loops, ends_alike);
  }

  const std::vector<PastCall>& calls;
  std::size_t made;
  std::vector<Sequence> sequences;
  std::vector<std::uint64_t> keys;
  std::map<Sequence, std::vector<std::size_t>> by_sequence;
  std::vector<CallLoop> loops;

 private:
  std::vector<std::size_t> loop_around_;  ///< by call, the earliest loop that repeats an earlier call there
};

/// How well the history shows that it is this rank which left the path.
enum class Proof : std::uint8_t { either_side, alone_in_new_call, back_on_path };

class DepartureSearch {
 public:
  DepartureSearch(const Program& program, const History& history, const Dispute& dispute, bool by_site)
      : program_(program), history_(history), dispute_(dispute), by_site_(by_site) {
    for (const auto& [rank, sequence] : dispute.calls) awaited_.insert(sequence.opposite(rank));
  }

  std::optional<Departure> run() {
    std::map<Proof, std::vector<Departure>> found;
    for (const int rank : dispute_.ranks) {
      if (auto best = departure_of(rank)) found[best->first].push_back(std::move(best->second));
    }
    if (found.empty()) return std::nullopt;
    const auto& [proof, all] = *found.rbegin();
    Departure departure = all[0];
    for (const Departure& other : std::span(all).subspan(1)) {
      departure.ranks.push_back(other.ranks[0]);
      departure.sure &= other.expected.comm == departure.expected.comm && other.slips == departure.slips &&
                        !std::ranges::binary_search(departure.peers, other.ranks[0]);
    }
    departure.sure &= proof != Proof::either_side;
    return departure;
  }

 private:
  /// The partners that made one call.
  struct Callers {
    std::vector<int> in_loop;    ///< it was due in their own loops
    std::size_t anew = 0;        ///< how many made it outside a loop
    bool has_long_step = false;  ///< one of those loops has several launches in its step
  };

  const RankPath& path_of(int rank) {
    return paths_.try_emplace(rank, program_, history_.ranks[rank], by_site_).first->second;
  }

  /// Ranks that leave a loop together ask the same question, so each answer is kept.
  const Callers& callers_of(int rank, Sequence sequence, std::uint64_t turn, const Step& like) {
    const Sequence opposite = sequence.opposite(rank);
    const auto [entry, added] = callers_.try_emplace({sequence, opposite, turn, Signature::of(like)});
    Callers& callers = entry->second;
    for (const int partner : added ? sequence.partners(program_) : std::span<const int>()) {
      const RankPath& path = path_of(partner);
      const std::size_t index = path.index_of(opposite, turn);
      if (index == kNoCall || Signature::of(path.calls[index].step) != Signature::of(like)) continue;
      const CallLoop* const loop = path.loop_leading_to(index);
      loop != nullptr ? callers.in_loop.push_back(partner) : void(++callers.anew);
      callers.has_long_step |= loop != nullptr && path.launches_in_step(*loop) > 1;
    }
    if (added) std::ranges::sort(callers.in_loop);
    return callers;
  }

  /// Judges the rank's last few loops. Earlier ones ended too long ago to explain a hang.
  std::optional<std::pair<Proof, Departure>> departure_of(int rank) {
    constexpr std::size_t kMostLoops = 16;
    const RankPath& path = path_of(rank);
    std::multimap<std::size_t, const CallLoop*, std::greater<>> by_end;
    for (const CallLoop& loop : path.loops) {
      if (loop.end < path.made) by_end.emplace(loop.end, &loop);
    }
    std::optional<std::pair<Proof, Departure>> best;
    std::size_t judged = 0;
    for (const auto& [end, loop] : by_end) {
      if (judged++ == kMostLoops) break;
      auto found = path.ends_anew(*loop) ? judge_end_of(rank, *loop) : std::nullopt;
      if (found && (!best || found->first >= best->first)) best = std::move(found);
    }
    return best;
  }

  std::optional<std::pair<Proof, Departure>> judge_end_of(int rank, const CallLoop& loop) {
    const RankPath& path = path_of(rank);
    const std::size_t due = loop.end - loop.period;
    const PastCall& made = path.calls[loop.end];
    const PastCall& expected = path.calls[due];
    const Sequence made_in = path.sequences[loop.end];
    const Sequence due_in = path.sequences[due];
    const auto next_turn =
        expected.turn + std::ranges::count(std::span(path.sequences).subspan(due, loop.period), due_in);
    const Callers& stayed = callers_of(rank, due_in, next_turn, expected.step);
    if (stayed.in_loop.empty()) return std::nullopt;

    // All members of another communicator may have left their loops together, and made a call that is right.
    const std::size_t left =
        callers_of(rank, made_in, made.turn, made.step).anew + (made_in.is_p2p() ? 1 : 0);
    const auto members = [&](Sequence sequence) {
      return sequence.is_p2p() ? 2 : sequence.partners(program_).size();
    };
    const int peer = stayed.in_loop[0];
    const bool needs_peer =
        made_in.is_p2p() ? made_in.peer == peer : program_.comms[made_in.comm].local_rank(peer) >= 0;
    if (left == members(made_in) && !needs_peer) return std::nullopt;

    const std::vector<Alignment> alignments = alignments_at(rank, loop);
    if (alignments.empty()) return std::nullopt;
    Departure departure{{rank}, stayed.in_loop, {},
                        1,      made.step,      expected.step,
                        rank,   loop.steps(),   path.launches_in_step(loop)};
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

    const bool has_majority = 2 * stayed.in_loop.size() > members(due_in);
    const bool is_alone = left <= stayed.in_loop.size();
    const Alignment& best = alignments[0];
    const bool is_back = best.confirmed() && (best.fits_all || best.alike >= loop.period) &&
                         (best.slip != Slip::skipped_call || best.fitted > 1);
    // A loop of one launch does not show who counted wrongly.
    // Nor does a peer that leaves the loop a little later.
    const bool peer_follows = by_peer && by_peer->slips == std::set{Slip::skipped_call};
    const bool has_steps = (path.launches_in_step(loop) > 1 && stayed.has_long_step && !peer_follows) ||
                           (peer_decides && departure.slips.contains(Slip::changed_call));
    const Proof proof = has_majority || (is_alone && is_back) ? Proof::back_on_path
                        : is_alone && has_steps               ? Proof::alone_in_new_call
                                                              : Proof::either_side;
    return std::pair(proof, std::move(departure));
  }

  /// The alignments with the loop's next steps that would lead to the dispute.
  std::vector<Alignment> alignments_at(int rank, const CallLoop& loop) {
    const RankPath& path = path_of(rank);
    const auto due = [&](std::size_t offset) { return loop.end - loop.period + offset % loop.period; };
    // A rank that is back in its loop also groups its calls as before.
    const auto key_at = [&](std::size_t index) {
      return path.keys[index] + (path.calls[index].joined ? 1 : 0);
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
          Signature::of(path.calls[loop.end].step) == Signature::of(path.calls[due(0)].step);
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
  bool by_site_;
  std::set<Sequence> awaited_;  ///< the sequences that the disputed calls meet
  std::map<int, RankPath> paths_;
  std::map<std::tuple<Sequence, Sequence, std::uint64_t, Signature>, Callers> callers_;
};

}  // namespace

std::optional<Departure> find_departure(const Program& program, const History& history,
                                        const Dispute& dispute) {
  if (history.ranks.empty()) return std::nullopt;
  std::optional<Departure> by_arguments = DepartureSearch(program, history, dispute, false).run();
  if (by_arguments && by_arguments->sure) return by_arguments;
  // Sites tell like calls apart. They come second, since two branches may make the same call.
  std::optional<Departure> by_site = DepartureSearch(program, history, dispute, true).run();
  return by_site && (by_site->sure || !by_arguments) ? by_site : by_arguments;
}

bool calls_in_or_after_loop(const Program& program, const History& history, int rank, Sequence sequence) {
  const RankPath path(program, history.ranks[rank], false);
  return std::ranges::any_of(path.loops, [&](const CallLoop& loop) {
    const auto last_step_and_next = std::span(path.sequences)
                                        .first(std::min(loop.end + 1, path.sequences.size()))
                                        .subspan(loop.end - loop.period);
    return std::ranges::count(last_step_and_next, sequence) > 0;
  });
}

}  // namespace scn
