// A timer is slower if all of this holds for its host time:
// - Its median rose by more than the threshold, and by more than the host's own jitter.
// - The rise is beyond the noise of both reports' samples. That margin grows with the number of timers.
// - Even its best new sample is slower than the old median. Or over three quarters of its new samples take
//   ten times as long.
// Timers with too few samples count only if every timer of several cases takes ten times as long.
#include "runtime/report/compare/pairing.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

constexpr std::size_t kFewestSamples = 3;
constexpr double kFarSlower = 10;
/// Less than this is within what the host's clock speed and caches do to one launch.
constexpr double kSmallestChangeSeconds = 2e-6;

double least(const std::vector<double>& samples) { return *std::ranges::min_element(samples); }

bool has_enough_samples(const TimingPair& pair) {
  return std::min(samples_of(pair.before).size(), samples_of(pair.after).size()) >= kFewestSamples;
}

bool is_same_work(const Timing& before, const Timing& after) {
  return before.operation == after.operation && before.type == after.type &&
         before.reduction == after.reduction && before.bytes == after.bytes;
}

void pair_timings(const Pair<Result>& the_case, const CompareOptions& options, Comparison& comparison) {
  const std::string& name = the_case.name();
  for (const auto [before, after] : pair_by_name(the_case.before->timings, the_case.after->timings)) {
    if (before == nullptr || median(samples_of(*before)) <= 0) continue;
    if (after != nullptr && is_same_work(*before, *after) && median(samples_of(*after)) > 0) {
      comparison.timings.push_back(
          {name, *before, *after, median(samples_of(*after)) / median(samples_of(*before))});
    } else if (!options.ignore_missing) {
      comparison.changes.push_back({ChangeKind::missing, name,
                                    after == nullptr ? "not timed in the new report" : "now times other work",
                                    before->name});
    }
  }
}

/// A few samples often agree by luck, so none is taken to be steadier than its report's typical timer.
double typical_spread(const std::vector<TimingPair>& pairs, Timing TimingPair::*side) {
  std::vector<double> spreads;
  for (const TimingPair& pair : pairs) {
    if (has_enough_samples(pair)) spreads.push_back(log_spread(samples_of(pair.*side)));
  }
  return median(spreads);
}

/// The ratio of medians at which every slower sample takes twice as long as every faster one. That is no
/// noise, however wide the spread: on a busy machine it can otherwise excuse a hundredfold slowdown.
double ratio_wholly_apart(const TimingPair& pair) {
  constexpr std::size_t kFewestToTell = 5;
  const std::vector<double>& slower = samples_of(pair.ratio > 1 ? pair.after : pair.before);
  const std::vector<double>& faster = samples_of(pair.ratio > 1 ? pair.before : pair.after);
  if (std::min(slower.size(), faster.size()) < kFewestToTell || least(slower) <= 0) return HUGE_VAL;
  return 2 * median(slower) / least(slower) * *std::ranges::max_element(faster) / median(faster);
}

void measure_noise(std::vector<TimingPair>& pairs, double alpha) {
  const double typical_before = typical_spread(pairs, &TimingPair::before);
  const double typical_after = typical_spread(pairs, &TimingPair::after);
  const auto error = [](const Timing& timing, double typical) {
    return log_median_error(std::max(log_spread(samples_of(timing)), typical), samples_of(timing).size());
  };
  for (TimingPair& pair : pairs) {
    if (!has_enough_samples(pair)) continue;
    const double joint = std::hypot(error(pair.before, typical_before), error(pair.after, typical_after));
    pair.noise_ratio =
        std::min(std::exp(error_multiple(pairs.size(), alpha) * joint), ratio_wholly_apart(pair));
  }
}

bool changed_enough_to_judge(const TimingPair& pair, BackendKind backend) {
  return std::abs(median(samples_of(pair.after)) - median(samples_of(pair.before))) >
         (backend == BackendKind::sim ? kSimSlackSeconds : kSmallestChangeSeconds);
}

bool is_slower(const Timing& slow, const Timing& fast, double noise_ratio, double threshold) {
  const std::vector<double>& slower = samples_of(slow);
  const std::vector<double>& faster = samples_of(fast);
  // Interference only adds time: if the best sample kept up, the stack can still go that fast.
  const bool best_fell_behind =
      least(slower) > median(faster) && least(slower) > least(faster) * (1 + threshold / 2);
  // But a link that flaps has a good sample now and then.
  const auto far_behind = std::ranges::count_if(
      slower, [limit = kFarSlower * median(faster)](double seconds) { return seconds > limit; });
  return (best_fell_behind || 4 * far_behind > 3 * std::ssize(slower)) &&
         median(slower) > median(faster) * std::max(noise_ratio, 1 + threshold);
}

std::string format_seconds(double seconds) {
  if (seconds < 999.5e-6) return strformat("{:.3g} us", seconds * 1e6);
  return seconds < 0.9995 ? strformat("{:.3g} ms", seconds * 1e3) : strformat("{:.2f} s", seconds);
}

std::string format_ratio(double ratio) {
  return ratio < 3 ? strformat("{:+.0f}%", (ratio - 1) * 100) : strformat("x{:.1f}", ratio);
}

Change change_of(ChangeKind kind, const TimingPair& pair, double noise_ratio) {
  return {kind,
          pair.name,
          strformat("{} -> {} ({}; noise up to {})", format_seconds(median(samples_of(pair.before))),
                    format_seconds(median(samples_of(pair.after))), format_ratio(pair.ratio),
                    format_ratio(noise_ratio)),
          pair.before.name,
          std::nullopt,
          kind == ChangeKind::slowdown ? pair.ratio : 0};
}

/// One sample says little, but noise does not make every timer of several cases ten times as slow.
bool all_are_far_slower(const Comparison& comparison) {
  std::set<std::string_view> cases;
  for (const TimingPair& pair : comparison.timings) {
    if (pair.ratio <= std::max(kFarSlower, 1 + comparison.threshold)) return false;
    if (!changed_enough_to_judge(pair, comparison.backend)) return false;
    cases.insert(pair.name);
  }
  return comparison.timings.size() >= kFewestSamples && cases.size() > 1;
}

void judge_timings(Comparison& comparison) {
  std::size_t unsampled = 0;
  std::size_t drowned = 0;
  const bool far_slower = all_are_far_slower(comparison);
  for (const TimingPair& pair : comparison.timings) {
    const bool changed = changed_enough_to_judge(pair, comparison.backend);
    if (!pair.noise_ratio && far_slower) {
      comparison.changes.push_back(change_of(ChangeKind::slowdown, pair, kFarSlower));
    } else if (!pair.noise_ratio) {
      ++unsampled;
    } else if (changed && is_slower(pair.after, pair.before, *pair.noise_ratio, comparison.threshold)) {
      comparison.changes.push_back(change_of(ChangeKind::slowdown, pair, *pair.noise_ratio));
    } else if (changed && is_slower(pair.before, pair.after, *pair.noise_ratio, comparison.threshold)) {
      comparison.changes.push_back(change_of(ChangeKind::speedup, pair, *pair.noise_ratio));
    } else if (pair.ratio > 1 + comparison.threshold) {
      ++drowned;
    }
  }
  comparison.timers_judged = comparison.timings.size() - unsampled;
  if (unsampled != 0) {
    comparison.notes.push_back(strformat("{} had under {} samples, too few to judge; run with --repeat {}",
                                         counted(unsampled, "timer"), kFewestSamples, kFewestSamples));
  }
  if (drowned != 0) {
    comparison.notes.push_back(
        strformat("{} rose by more than the threshold, but within the noise", counted(drowned, "timer")));
  }
}

}  // namespace

void compare_pair_speeds(const Report& before, const Report& after, Comparison& comparison) {
  // Half the PCIe lanes give half the speed. Only medians are kept, so a smaller change is not judged.
  constexpr double kSmallestRatio = 1.75;
  if (is_sim(after)) return;  // its pairs differ tenfold from run to run
  for (const PairSpeed& now : after.pair_speeds) {
    for (const PairSpeed& old : before.pair_speeds) {
      const bool same_pair = old.first == now.first && old.second == now.second && now.bandwidth > 0;
      if (!same_pair || old.bandwidth <= now.bandwidth * std::max(kSmallestRatio, 1 + comparison.threshold))
        continue;
      comparison.changes.push_back(
          {.kind = ChangeKind::slowdown,
           .name = "platform/pair-speed",
           .detail = format_bandwidth(old.bandwidth) + " -> " + format_bandwidth(now.bandwidth),
           .timing = strformat("GPUs {},{}", now.first, now.second),
           .slowdown = old.bandwidth / now.bandwidth});
    }
  }
}

double default_threshold(const Report& before, const Report& after) {
  if (is_sim(after)) return 3;
  return before.shares_gpus && after.shares_gpus ? 0.5 : 0.1;
}

void compare_speed(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison) {
  std::size_t unlike = 0;
  for (const auto& the_case : cases) {
    const auto [before, after] = the_case;
    if (before->timings.empty() || before->status == Status::fail || after->status == Status::fail) continue;
    if (before->ranks == after->ranks && before->layout == after->layout) {
      pair_timings(the_case, options, comparison);
    } else {
      ++unlike;
    }
  }
  if (unlike != 0) {
    comparison.warnings.push_back(strformat("the timers of {} are not compared, since ranks or layout differ",
                                            counted(unlike, "case")));
  }
  measure_noise(comparison.timings, options.alpha);
  judge_timings(comparison);
}

}  // namespace scn
