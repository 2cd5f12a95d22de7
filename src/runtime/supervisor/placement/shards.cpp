#include "runtime/supervisor/placement/shards.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace scn {

ShardPlan plan_shards(std::span<const CaseSize> cases, const std::vector<int>& devices) {
  // A shard has 2, 4, 8... neighbouring GPUs, as the switches and bridges of a node do.
  std::map<std::size_t, std::vector<std::size_t>> by_width;
  ShardPlan plan;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const std::size_t width = std::bit_ceil(std::max<std::size_t>(cases[index].ranks, 2));
    const bool small = !cases[index].needs_machine && 2 * width <= devices.size();
    (small ? by_width[width] : plan.alone).push_back(index);
  }
  for (const auto& [width, indexes] : by_width) {
    if (indexes.size() == 1) {
      plan.alone.push_back(indexes.front());
      continue;
    }
    std::vector<Shard>& wave = plan.waves.emplace_back(std::min(devices.size() / width, indexes.size()));
    for (std::size_t gpu = 0; gpu < wave.size() * width; ++gpu)
      wave[gpu / width].devices.push_back(devices[gpu]);
    std::vector<int> loads(wave.size());
    for (const std::size_t index : indexes) {
      constexpr int kCostOfNewWorker = 5;  // in clean runs
      const auto least = std::ranges::min_element(loads);
      *least += cases[index].may_end_worker ? kCostOfNewWorker : 1;
      wave[least - loads.begin()].cases.push_back(index);
    }
  }
  std::ranges::sort(plan.alone);
  return plan;
}

}  // namespace scn
