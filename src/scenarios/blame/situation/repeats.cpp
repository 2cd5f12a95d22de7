#include "scenarios/blame/situation/repeats.hpp"

#include <algorithm>
#include <set>

namespace scn {

// A loop holds two equal blocks in a row that start at multiples of its period. Hashes compare those.
std::vector<CallLoop> find_loops(CallKeys calls) {
  constexpr std::size_t kLongestPeriod = 2048;
  constexpr std::uint64_t kBase = 0x9e3779b97f4a7c15U;
  std::vector<std::uint64_t> prefix{0};
  for (const std::uint64_t call : calls) prefix.push_back(prefix.back() * kBase + call);
  std::vector<CallLoop> loops;
  std::vector<std::size_t> widest(calls.size(), SIZE_MAX);  // the latest loop that covers each call
  std::set<std::pair<std::size_t, std::size_t>> known;
  std::uint64_t power = 1;
  for (std::size_t period = 1; period <= std::min(calls.size() / 3, kLongestPeriod); ++period) {
    power *= kBase;
    const auto block = [&](std::size_t at) { return prefix[at + period] - prefix[at] * power; };
    for (std::size_t at = 0; at + 2 * period <= calls.size(); at += period) {
      if (block(at) != block(at + period)) continue;
      const CallLoop* const around = widest[at] == SIZE_MAX ? nullptr : &loops[widest[at]];
      if (around != nullptr && period % around->period == 0 && at + 2 * period <= around->end) continue;
      CallLoop loop{at, at + period, period};
      while (loop.start > 0 && calls[loop.start - 1] == calls[loop.start - 1 + period]) --loop.start;
      while (loop.end < calls.size() && calls[loop.end] == calls[loop.end - period]) ++loop.end;
      at = std::max(at + 2 * period, loop.end / period * period) - 2 * period;
      if (loop.steps() < 3 || !known.emplace(loop.start, loop.end).second) continue;
      std::ranges::fill(std::span(widest).subspan(loop.start, loop.end - loop.start), loops.size());
      loops.push_back(loop);
    }
  }
  return loops;
}

std::vector<Alignment> align(CallKeys calls, CallKeys expected) {
  constexpr std::size_t kLongestSlip = 64;
  calls = calls.first(std::min(calls.size(), kMostCallsAligned));
  std::vector<Alignment> all;
  // After the slip, the calls from `own` on should be the expected ones from `other` on.
  const auto add = [&](Slip slip, std::size_t size, std::size_t own, std::size_t other) {
    if (own > calls.size() || other > expected.size()) return;
    const CallKeys rest = calls.subspan(own);
    const auto [stop, other_stop] = std::ranges::mismatch(rest, expected.subspan(other));
    const auto alike = static_cast<std::size_t>(stop - rest.begin());
    const bool fits_all = stop == rest.end() || other_stop == expected.end();
    const Alignment alignment{slip, size, fits_all ? calls.size() : own + alike, alike, fits_all};
    if (alignment.confirmed() || (size == 1 && fits_all)) all.push_back(alignment);
  };
  add(Slip::changed_call, 1, 1, 1);
  // Either of the two may be a group of calls.
  constexpr std::size_t kLongestSwap = 16;
  for (std::size_t both = 2; both <= std::min({kLongestSwap, calls.size(), expected.size()}); ++both) {
    const auto is_swapped_at = [&](std::size_t early) {
      return std::ranges::equal(calls.first(early), expected.subspan(both - early, early)) &&
             std::ranges::equal(calls.subspan(early, both - early), expected.first(both - early));
    };
    for (std::size_t early = 1; early < both; ++early) {
      if (is_swapped_at(early)) add(Slip::swapped_calls, std::min(early, both - early), both, both);
    }
  }
  for (std::size_t size = 1; size <= kLongestSlip; ++size) {
    add(Slip::skipped_call, size, 0, size);
    add(Slip::extra_call, size, size, 0);
  }
  std::ranges::stable_sort(all, {},
                           [](const Alignment& one) { return std::pair(SIZE_MAX - one.fitted, one.calls); });
  return all;
}

}  // namespace scn
