#pragma once

#include <algorithm>
#include <span>

namespace scn {

struct Repetition {
  std::size_t period = 1;
  std::size_t rounds = 1;
};

/// The loop at the start of `lines` that saves the most lines, if any does. Lines compare by their `text`.
template <class Line>
Repetition best_repetition(std::span<const Line> lines) {
  constexpr std::size_t kLongestPeriod = 256;
  Repetition best;
  std::size_t best_saving = 2;  // the loop's own first and last lines
  for (std::size_t period = 1; period <= std::min(kLongestPeriod, lines.size() / 2); ++period) {
    if (best.rounds > 1 && period % best.period == 0 && period < best.period * best.rounds) continue;
    std::size_t end = period;
    while (end < lines.size() && lines[end].text == lines[end - period].text) ++end;
    if (const std::size_t saving = (end / period - 1) * period; saving > best_saving) {
      best = {period, end / period};
      best_saving = saving;
    }
  }
  return best;
}

}  // namespace scn
