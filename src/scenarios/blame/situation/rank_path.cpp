#include "scenarios/blame/situation/rank_path.hpp"

#include <boost/container_hash/hash.hpp>

#include "scenarios/blame/situation/departure.hpp"

namespace scn {

RankPath::RankPath(const Program& program, const RankHistory& history, bool by_site)
    : made(history.calls.size() - history.still_to_come) {
  for (const PastCall& call : history.calls) {
    const Sequence sequence = sequence_of(program, call.step).value_or(Sequence());
    add(call, sequence,
        boost::hash_value(std::tuple(sequence.comm, sequence.kind, sequence.peer, key_of_arguments(call.step),
                                     by_site ? call.step.line : 0)));
  }
  note_loops();
}

void RankPath::add(const PastCall& call, Sequence sequence, std::uint64_t key) {
  by_sequence_[sequence].push_back(calls.size());
  calls.push_back(&call);
  sequences.push_back(sequence);
  keys.push_back(key);
}

void RankPath::note_loops() {
  loops = find_loops(keys);
  loop_around_.assign(calls.size(), kNoCall);
  for (std::size_t number = 0; number < loops.size(); ++number) {
    const CallLoop& loop = loops[number];
    for (std::size_t& around : std::span(loop_around_).first(loop.end).subspan(loop.start + loop.period)) {
      if (around == kNoCall || loops[around].start > loop.start) around = number;
    }
  }
}

RankPath RankPath::without_interludes(const std::function<bool(std::size_t)>& was_met) const {
  const auto length = [&](const CallLoop& loop) {
    return loop.start + 3 * loop.period <= made ? loop.end - loop.start : 0;
  };
  const auto longest = std::ranges::max_element(loops, {}, length);
  if (longest == loops.end()) return *this;
  const auto step = std::span(keys).subspan(longest->start, longest->period);
  const std::set<std::uint64_t> in_step(step.begin(), step.end());
  std::size_t last_in_step = keys.size() - 1;
  while (!in_step.contains(keys[last_in_step])) --last_in_step;
  RankPath rest;
  for (std::size_t index = 0; index < calls.size(); ++index) {
    if (index < last_in_step && !in_step.contains(keys[index]) && was_met(index)) continue;
    rest.add(*calls[index], sequences[index], keys[index]);
    rest.made += index < made ? 1 : 0;
  }
  rest.note_loops();
  return rest;
}

std::size_t RankPath::index_of(Sequence sequence, std::uint64_t turn) const {
  const auto found = by_sequence_.find(sequence);
  if (found == by_sequence_.end()) return kNoCall;
  const auto call = std::ranges::lower_bound(found->second, turn, {},
                                             [&](std::size_t index) { return calls[index]->turn; });
  return call != found->second.end() && calls[*call]->turn == turn ? *call : kNoCall;
}

std::size_t RankPath::index_of(Sequence sequence, std::uint64_t turn, const Step& like) const {
  const std::size_t index = index_of(sequence, turn);
  return index != kNoCall && Signature::of(calls[index]->step) == Signature::of(like) ? index : kNoCall;
}

bool RankPath::has_call(Sequence sequence, const Step& like, std::size_t first, std::size_t end) const {
  const auto found = by_sequence_.find(sequence);
  return found != by_sequence_.end() && std::ranges::any_of(found->second, [&](std::size_t index) {
           return first <= index && index < end && Signature::of(calls[index]->step) == Signature::of(like);
         });
}

const CallLoop* RankPath::loop_leading_to(std::size_t index) const {
  if (loop_around_[index] == kNoCall) return nullptr;
  const CallLoop& loop = loops[loop_around_[index]];
  const std::vector<std::size_t>& alike = by_sequence_.at(sequences[index]);
  const auto call = std::ranges::lower_bound(alike, index);
  return call != alike.begin() && *std::prev(call) >= loop.start ? &loop : nullptr;
}

std::size_t RankPath::launches_in_step(const CallLoop& loop) const {
  return std::ranges::count(std::span(calls).subspan(loop.start, loop.period), false, &PastCall::joined);
}

bool RankPath::ends_anew(const CallLoop& loop) const {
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

bool RankPath::has_made_like_steps() const {
  return std::ranges::any_of(loops,
                             [&](const CallLoop& loop) { return loop.start + 3 * loop.period <= made; });
}

bool RankPath::was_just_interrupted() const {
  constexpr std::size_t kSettledSteps = 16;
  // The longest step that the rank is still repeating. An inner loop is interrupted in every outer step.
  std::size_t present_period = 0;
  for (const CallLoop& loop : loops) {
    if (loop.start + 3 * loop.period > made || loop.end < made) continue;
    if (loop.start + kSettledSteps * loop.period <= made) return false;
    present_period = std::max(present_period, loop.period);
  }
  return std::ranges::any_of(loops, [&](const CallLoop& loop) {
    const auto step = std::span(keys).subspan(loop.end - loop.period, loop.period);
    const auto later = std::span(keys).subspan(loop.end);
    return loop.end < made && loop.period >= present_period &&
           std::search(later.begin(), later.end(), step.begin(), step.end()) != later.end();
  });
}

}  // namespace scn
