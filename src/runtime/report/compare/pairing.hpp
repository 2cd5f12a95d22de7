#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "runtime/report/compare/comparison.hpp"

namespace scn {

/// One side is null if that report lacks the item.
template <class Item>
struct Pair {
  const Item* before = nullptr;
  const Item* after = nullptr;

  [[nodiscard]] const auto& name() const { return (before != nullptr ? before : after)->name; }
};

/// Items that share a name are paired in order, so that none hides another.
template <class Item>
std::vector<Pair<Item>> pair_by_name(const std::vector<Item>& before, const std::vector<Item>& after) {
  std::multimap<std::string_view, const Item*> unpaired;
  for (const Item& item : after) unpaired.emplace(item.name, &item);
  std::vector<Pair<Item>> pairs;
  for (const Item& item : before) {
    pairs.push_back({&item, nullptr});
    const auto first = unpaired.lower_bound(item.name);
    if (first == unpaired.end() || first->first != item.name) continue;
    pairs.back().after = first->second;
    unpaired.erase(first);
  }
  for (const auto& [name, item] : unpaired) pairs.push_back({nullptr, item});
  return pairs;
}

/// Adds the rates of hangs and other faults that moved beyond chance, for cases that ran in both reports.
void compare_rates(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison);

/// Samples cannot show how much whole runs differ, and they differ far more where ranks compete.
double default_threshold(const Report& before, const Report& after);

/// Adds the GPU pairs that are much slower than they were.
void compare_pair_speeds(const Report& before, const Report& after, Comparison& comparison);

/// Adds the timings of cases that ran in both reports, and those that moved beyond noise and the threshold.
void compare_speed(const std::vector<Pair<Result>>& cases, const CompareOptions& options,
                   Comparison& comparison);

}  // namespace scn
