#include "runtime/supervisor/platform/pair_speed.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"

namespace scn {
namespace {

/// Healthy pairs with one word in the topology can differ twofold: NVL may be one NVLink or two.
constexpr double kSlowFactor = 3;

std::string timer_name(int first, int second) { return strformat("pair_{}_{}", first, second); }

struct TimedPair {
  PairSpeed speed;
  const Timing* timing;
};

std::string link_between(const Stack& stack, int first, int second) {
  if (first >= std::ssize(stack.topology)) return {};
  const std::vector<std::string_view> row = split(stack.topology[first], ' ');
  return second < std::ssize(row) && row[second] != "?" ? std::string(row[second]) : "";
}

/// Whether this GPU has no NVLink, while all the others, at least three, have it to each other.
/// No node is built that way.
bool has_lost_nvlink(const Stack& stack, int gpu) {
  const int gpus = static_cast<int>(std::min(stack.topology.size(), stack.gpus.size()));
  for (int first = 0; first < gpus; ++first) {
    for (int second = first + 1; second < gpus; ++second) {
      const bool has_it = first == gpu || second == gpu;
      if ((link_between(stack, first, second) == "NVL") == has_it) return false;
      if (stack.gpus[first].name != stack.gpus[second].name) return false;
    }
  }
  return gpus > 3;
}

/// The link that the pair should have.
std::string due_link(const Stack& stack, int first, int second) {
  return has_lost_nvlink(stack, first) || has_lost_nvlink(stack, second) ? "NVL"
                                                                         : link_between(stack, first, second);
}

std::vector<TimedPair> timed_pairs(const Result& result, const Stack& stack) {
  std::vector<TimedPair> pairs;
  for (int first = 0; first < result.ranks; ++first) {
    for (int second = first + 1; second < result.ranks; ++second) {
      const auto timing = std::ranges::find(result.timings, timer_name(first, second), &Timing::name);
      if (timing == result.timings.end()) continue;
      const auto [low, high] = std::minmax(result.devices[first], result.devices[second]);
      pairs.push_back({{low, high, due_link(stack, low, high), algorithm_bandwidth(*timing)}, &*timing});
    }
  }
  return pairs;
}

double fastest_like(const std::vector<PairSpeed>& pairs, const PairSpeed& pair) {
  double fastest = 0;
  for (const PairSpeed& other : pairs)
    fastest = std::max(fastest, other.link == pair.link ? other.bandwidth : 0);
  return fastest;
}

}  // namespace

Case pair_speed_case(int ranks, BackendKind backend) {
  const bool sim = backend == BackendKind::sim;
  // NCCL may choose NVLS for the large all-reduce, and its log then says so.
  std::string text = strformat("ranks {}\nparam size={}\n", ranks, sim ? "64KiB" : "64MiB");
  for (int rank = 0; rank < ranks; ++rank) {
    text += strformat("rank {}:\nwarm_up\nall_reduce size=$size verify=no\nstream_sync\nrepeat 5\n", rank);
    for (int first = 0; first < ranks; ++first) {
      for (int second = first + 1; second < ranks; ++second) {
        text += "barrier\n";
        if (rank != first && rank != second) continue;
        text += strformat(
            "timer_start {0}\nrepeat {1}\ngroup_start\nsend to={2} size=$size verify=no\n"
            "recv from={2} size=$size verify=no\ngroup_end\nend\ntimer_stop {0}\n",
            timer_name(first, second), sim ? 1 : 2, first + second - rank);
      }
    }
    text += "end\n";
  }
  return case_from_text("platform/pair-speed", text);
}

std::vector<PairSpeed> pair_speeds(const Result& result, const Stack& stack) {
  std::vector<PairSpeed> speeds;
  for (const TimedPair& pair : timed_pairs(result, stack)) speeds.push_back(pair.speed);
  return speeds;
}

std::set<std::size_t> slow_pairs(const Result& result, const Stack& stack) {
  const bool sim = stack.backend == BackendKind::sim;
  const std::vector<TimedPair> pairs = timed_pairs(result, stack);
  const std::vector<PairSpeed> speeds = pair_speeds(result, stack);
  std::set<std::size_t> slow;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const auto& [speed, timing] = pairs[index];
    if (speed.link.empty() && !sim) continue;  // no pair is known to be like it
    const double like_seconds = static_cast<double>(timing->bytes) / fastest_like(speeds, speed);
    if (std::ranges::min(samples_of(*timing)) > kSlowFactor * like_seconds + (sim ? kSimSlackSeconds : 0))
      slow.insert(index);
  }
  return slow;
}

std::string describe_slow_pairs(const std::vector<PairSpeed>& pairs, const std::set<std::size_t>& slow) {
  constexpr std::size_t kMostNamed = 8;
  std::map<int, std::size_t> slow_pairs_of;
  std::vector<std::string> names;
  for (const std::size_t index : slow) {
    const PairSpeed& pair = pairs[index];
    ++slow_pairs_of[pair.first];
    ++slow_pairs_of[pair.second];
    if (names.size() < kMostNamed) names.push_back(strformat("{},{}", pair.first, pair.second));
  }
  const PairSpeed& example = pairs[*slow.begin()];
  std::string text = strformat("GPUs {} and {} exchange {}, and a pair with the same link{} exchanges {}",
                               example.first, example.second, format_bandwidth(example.bandwidth),
                               example.link.empty() ? "" : " (" + example.link + ")",
                               format_bandwidth(fastest_like(pairs, example)));
  if (slow.size() == 1) return text;
  text += strformat(". {} pairs are far slower than their like: {}{}", slow.size(), join(names, "; "),
                    slow.size() > kMostNamed ? "; ..." : "");
  for (const auto& [gpu, count] : slow_pairs_of) {
    if (count == slow.size()) text += strformat(". Each includes GPU {}: suspect it or its link", gpu);
  }
  return text;
}

}  // namespace scn
