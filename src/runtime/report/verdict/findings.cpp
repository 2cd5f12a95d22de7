#include "runtime/report/verdict/findings.hpp"

#include <algorithm>
#include <set>

#include "runtime/report/measures.hpp"
#include "scenarios/program/case_name.hpp"

namespace scn {
namespace {

using GpuSet = std::set<int>;

/// The GPUs on which a wrong element or an error showed. Empty for a hang, or if a fault has no rank.
GpuSet gpus_with_faults(const Result& failure) {
  GpuSet gpus;
  for (const Fault& fault : failure.faults) {
    if (failure.hang || fault.rank < 0 || fault.rank >= std::ssize(failure.devices)) return {};
    gpus.insert(failure.devices[fault.rank]);
  }
  return gpus;
}

GpuSet gpus_used_by(const Result& failure) { return {failure.devices.begin(), failure.devices.end()}; }

GpuSet in_every_failure(const Failures& failures, GpuSet (*gpus_of)(const Result&)) {
  GpuSet common = gpus_of(*failures.front());
  for (const Result* failure : failures)
    std::erase_if(common, [gpus = gpus_of(*failure)](int gpu) { return !gpus.contains(gpu); });
  return common;
}

std::string name_some_cases(const Failures& failures) {
  constexpr std::size_t kMost = 2;
  std::vector<std::string_view> names;
  for (const Result* failure : failures) {
    if (names.size() < kMost) names.emplace_back(failure->name);
  }
  return join(names, ", ") + (failures.size() > kMost ? ", ..." : "");
}

}  // namespace

Failures failures_of(const Report& report) {
  Failures failures;
  for (const Result& result : report.results) {
    if (result.status == Status::fail) failures.push_back(&result);
  }
  return failures;
}

std::string symptom_of(const Result& failure) {
  constexpr std::size_t kLongest = 160;
  const bool has_message = failure.outcome == Outcome::error || failure.outcome == Outcome::crash;
  if (!has_message || failure.faults.empty() || is_platform_check(failure))
    return failure.reason.empty() ? describe_runs(failure) : failure.reason;
  // After the semicolon comes NCCL's last warning, with addresses and ranks that differ each time.
  const std::string& message = failure.faults.front().message;
  return message.substr(0, std::min(message.find_first_of(";\n"), kLongest));
}

std::vector<std::string> sum_up_by_symptom(const Failures& failures) {
  constexpr std::size_t kMostSymptoms = 5;
  std::vector<std::string> sentences;
  std::map<std::string, Failures> by_symptom;
  for (const Result* failure : failures) {
    if (is_platform_check(*failure)) {
      sentences.push_back(strformat("{}: {}", failure->name, symptom_of(*failure)));
    } else {
      by_symptom[symptom_of(*failure)].push_back(failure);
    }
  }
  std::vector<std::pair<std::string, Failures>> groups(by_symptom.begin(), by_symptom.end());
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.size(); });
  std::size_t left_out = 0;
  for (const auto& [symptom, cases] : groups) {
    if (sentences.size() >= kMostSymptoms) {
      left_out += cases.size();
    } else {
      sentences.push_back(
          strformat("{}: {} ({})", counted(cases.size(), "case"), symptom, name_some_cases(cases)));
    }
  }
  if (left_out != 0) sentences.push_back(counted(left_out, "case") + " failed in other ways");
  for (std::string& sentence : sentences) sentence += sentence.ends_with('.') ? "" : ".";
  return sentences;
}

Suspects common_gpus(const Report& report, const Failures& failures) {
  std::set<std::string> scenarios;
  std::set<GpuSet> placements;
  for (const Result* failure : failures) {
    scenarios.insert(CaseName::of(failure->name).scenario);
    placements.insert(gpus_used_by(*failure));
  }
  // One scenario may single out a rank by its role, and each process numbers its GPUs in its own way.
  if (scenarios.size() < 2 || !report.other_stacks.empty() || report.shares_gpus) return {};
  const auto spans_gpus = [](const GpuSet& gpus) { return gpus.size() > 1; };
  if (const GpuSet gpus = in_every_failure(failures, gpus_with_faults);
      gpus.size() == 1 && std::ranges::any_of(placements, spans_gpus)) {
    return {{*gpus.begin()},
            strformat("GPU {} is the only one that shows a fault in all {} failures.", *gpus.begin(),
                      failures.size())};
  }
  const GpuSet gpus = in_every_failure(failures, gpus_used_by);
  if (placements.size() < 2 || gpus.empty() || gpus.size() > 2) return {};
  return {{gpus.begin(), gpus.end()},
          gpus.size() == 1
              ? strformat("GPU {} is the only one that all {} failures used.", *gpus.begin(), failures.size())
              : strformat("The link between GPUs {} and {} is the only one that all {} failures had.",
                          *gpus.begin(), *gpus.rbegin(), failures.size())};
}

}  // namespace scn
