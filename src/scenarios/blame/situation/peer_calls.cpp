// Lines a rank's calls up against those of a peer.
#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "scenarios/blame/situation/departure.hpp"

namespace scn {
namespace {

using PastCalls = std::vector<const PastCall*>;

/// The two ranks' calls in a sequence, from the first turn that both histories have.
std::pair<PastCalls, PastCalls> calls_that_meet(const Program& program, const History& history, int rank,
                                                Sequence sequence, int peer) {
  if (history.ranks.empty()) return {};
  const auto calls_in = [&](int owner, Sequence wanted) {
    PastCalls calls;
    for (const PastCall& call : history.ranks[owner].calls) {
      if (sequence_of(program, call.step) == wanted) calls.push_back(&call);
    }
    return calls;
  };
  PastCalls own = calls_in(rank, sequence);
  PastCalls theirs = calls_in(peer, sequence.opposite(rank));
  if (own.empty() || theirs.empty()) return {};
  const auto is_early = [first = std::max(own[0]->turn, theirs[0]->turn)](const PastCall* call) {
    return call->turn < first;
  };
  std::erase_if(own, is_early);
  std::erase_if(theirs, is_early);
  return {std::move(own), std::move(theirs)};
}

/// If the rank is known to make no later call, its end gets a key too.
template <class Key>
std::vector<std::uint64_t> keys_of(std::span<const PastCall* const> calls, Key key, bool ends_here = false) {
  std::vector<std::uint64_t> keys(calls.size() + (ends_here ? 1 : 0));
  std::ranges::transform(calls, keys.begin(), key);
  return keys;
}

}  // namespace

std::uint64_t key_of_arguments(const Step& step) {
  const auto [op, bytes, type, reduction, root] = Signature::of(step);
  return boost::hash_value(std::tuple(op, bytes, type, reduction, root));
}

void Departure::take_best(const std::vector<Alignment>& alignments, bool are_known) {
  for (const Alignment& one : alignments) {
    if (one.fitted != alignments[0].fitted || one.calls != alignments[0].calls) break;
    slips.insert(one.slip);
    calls = one.calls;
  }
  constexpr std::size_t kCallsThatProve = 4;
  if (alignments.empty() || are_known || alignments[0].alike >= kCallsThatProve) return;
  const bool has_like_op = Signature::of(made).op == Signature::of(expected).op && made.comm == expected.comm;
  // Unrelated calls seldom have one size, unless they carry a few scalars.
  constexpr std::uint64_t kFewScalars = 16;
  if (has_like_op && made.count > kFewScalars && made.count == expected.count &&
      slips.contains(Slip::changed_call)) {
    slips = {Slip::changed_call};
  } else if (!has_like_op || slips != std::set{Slip::changed_call}) {
    slips.insert({Slip::skipped_call, Slip::extra_call});
    if (has_like_op && Signature::of(made) != Signature::of(expected)) slips.insert(Slip::changed_call);
    if (!has_like_op) slips.erase(Slip::changed_call);
  }
}

std::optional<Departure> compare_sites_with_peer(const Program& program, const History& history, int rank,
                                                 Sequence sequence, int peer) {
  const auto [own, theirs] = calls_that_meet(program, history, rank, sequence, peer);
  const auto key = [](const PastCall* call) {
    return boost::hash_value(std::pair(key_of_arguments(call->step), call->step.line));
  };
  // Lines that always differ are those of different roles. So the calls must have been alike just before.
  const auto arguments = [](const PastCall* call) { return key_of_arguments(call->step); };
  const std::size_t differing =
      std::ranges::mismatch(own, theirs, {}, arguments, arguments).in1 - own.begin();
  std::size_t first = differing;
  while (first > 0 && key(own[first - 1]) != key(theirs[first - 1])) --first;
  if (first == 0 || first == differing) return std::nullopt;
  std::vector<Alignment> alignments =
      align(keys_of(std::span(own).subspan(first), key), keys_of(std::span(theirs).subspan(first), key));
  std::erase_if(alignments, [](const Alignment& one) { return !one.fits_all || !one.confirmed(); });
  if (alignments.empty()) return std::nullopt;
  Departure departure{{rank}, {peer}, {}, 1, own[first]->step, theirs[first]->step, peer};
  departure.take_best(alignments, true);
  return departure;
}

std::optional<Departure> compare_with_peer(const Program& program, const History& history, int rank,
                                           Sequence sequence, int peer) {
  const auto [own, theirs] = calls_that_meet(program, history, rank, sequence, peer);
  const auto key = [](const PastCall* call) { return key_of_arguments(call->step); };
  const auto [made, expected] = std::ranges::mismatch(own, theirs, {}, key, key);
  const std::span own_rest(made, own.end());
  const std::span their_rest(expected, theirs.end());
  if (own_rest.empty() || their_rest.empty()) return std::nullopt;
  std::vector<Alignment> alignments = align(keys_of(own_rest, key, history.ranks[rank].ends_here),
                                            keys_of(their_rest, key, history.ranks[peer].ends_here));
  std::erase_if(alignments, [](const Alignment& one) { return !one.fits_all; });
  Departure departure{{rank}, {peer}, {}, 1, own_rest[0]->step, their_rest[0]->step, peer};
  const bool is_whole = history.ranks[rank].ends_here && history.ranks[peer].ends_here;
  departure.take_best(alignments, is_whole);
  if (!departure.slips.empty()) return departure;

  // No single slip fits. The rank may make the same mistake in every step.
  const auto op = [](const PastCall* call) { return Signature::of(call->step).op; };
  const auto [own_stop, their_stop] =
      std::ranges::mismatch(own_rest.subspan(1), their_rest.subspan(1), {}, op, op);
  const bool own_ended = own_stop == own_rest.end();
  const bool their_ended = their_stop == their_rest.end();
  if (is_whole ? own_ended && their_ended : own_ended || their_ended)
    departure.slips.insert(Slip::changed_call);
  if (!is_whole || own_rest.size() < their_rest.size()) departure.slips.insert(Slip::skipped_call);
  if (!is_whole || own_rest.size() > their_rest.size()) departure.slips.insert(Slip::extra_call);
  if (departure.slips.empty()) departure.slips = {Slip::changed_call};
  return departure;
}

}  // namespace scn
