#include "runtime/report/fleet/typical_node.hpp"

#include <algorithm>

#include "runtime/report/fleet/report_files.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

/// The number of GPUs, of cases that ran and of ranks, the layout, and the names of those cases.
using Shape = std::tuple<std::size_t, std::size_t, int, Layout, std::string>;

Shape shape_of(const Report& report) {
  std::string names;
  for (const Result& result : report.results)
    names += result.status == Status::skip ? "" : result.name + '\n';
  return {count_gpus(report), count_ran(report), report.ranks, report.layout, names};
}

/// The nodes that have one shape.
class LikeNodes {
 public:
  void add(Report report) {
    ++count_;
    for (const Result& result : report.results) {
      for (const Timing& timing : result.timings) timings_[{result.name, timing.name}].push_back(timing);
    }
    for (const PairSpeed& pair : report.pair_speeds)
      pair_speeds_[{pair.first, pair.second}].push_back(pair.bandwidth);
    TypicalNode& same_stack = by_stack_[{report.stack.nccl_version, report.stack.driver}];
    if (same_stack.nodes++ == 0) same_stack.report = std::move(report);
  }

  [[nodiscard]] std::size_t count() const { return count_; }

  TypicalNode typical() {
    Report report = std::ranges::max_element(by_stack_, {}, [](const auto& entry) {
                      return entry.second.nodes;
                    })->second.report;
    for (Result& result : report.results) {
      for (Timing& timing : result.timings) {
        std::vector<Timing>& all = timings_.at({result.name, timing.name});
        std::ranges::sort(all, {}, [](const Timing& one) { return median(samples_of(one)); });
        timing = all[(all.size() - 1) / 2];  // of two nodes, the faster
      }
    }
    for (PairSpeed& pair : report.pair_speeds) {
      std::vector<double>& all = pair_speeds_.at({pair.first, pair.second});
      std::ranges::sort(all);
      pair.bandwidth = all[all.size() / 2];
    }
    return {std::move(report), count_};
  }

 private:
  std::size_t count_ = 0;
  std::map<std::pair<int, int>, std::vector<double>> pair_speeds_;
  std::map<std::pair<int, std::string>, TypicalNode> by_stack_;
  std::map<std::pair<std::string, std::string>, std::vector<Timing>> timings_;  ///< by case and timer
};

}  // namespace

std::map<std::set<std::string>, TypicalNode> typical_nodes(const std::vector<std::string>& files,
                                                           Exclusions& exclusions) {
  std::map<std::set<std::string>, std::map<Shape, LikeNodes>> by_model;
  for_each_report(files, [&](const ReadReport& read) {
    if (!read.report) return;
    Report report = exclusions.applied_to(*read.report);
    if (!report.stopped_because.empty() || report.partial || count_status(report, Status::fail) != 0) return;
    LikeNodes& like = by_model[gpu_models(report)][shape_of(report)];
    like.add(std::move(report));
  });
  std::map<std::set<std::string>, TypicalNode> typical;
  for (auto& [models, by_shape] : by_model) {
    // In a tie, the shape with more GPUs wins.
    const auto commonest = std::ranges::max_element(
        by_shape, {}, [](const auto& entry) { return std::pair(entry.second.count(), entry.first); });
    typical[models] = commonest->second.typical();
  }
  const auto simulated = [](const auto& entry) { return is_sim(entry.second.report); };
  if (!std::ranges::all_of(typical, simulated)) std::erase_if(typical, simulated);
  return typical;
}

}  // namespace scn
