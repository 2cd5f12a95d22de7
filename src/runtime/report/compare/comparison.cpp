#include "runtime/report/compare/comparison.hpp"

#include <algorithm>

#include "runtime/report/compare/pairing.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"

namespace scn {
namespace {

struct KindInfo {
  std::string_view title;
  bool regression;
};
constexpr std::array<KindInfo, enum_names(ChangeKind{}).size()> kKinds{{
    {"Lost GPUs", true},
    {"New failures", true},
    {"Known faults of the new stack", true},
    {"Fixed", false},
    {"Newly skipped", true},
    {"Missing from the new report", true},
    {"Hangs or goes wrong more often", true},
    {"Hangs or goes wrong less often", false},
    {"Slower", true},
    {"Faster", false},
    {"No longer skipped", false},
    {"Only in the new report", false},
    {"Other changes", false},
}};

std::vector<StackChange> stack_changes(const Report& before, const Report& after) {
  std::vector<StackChange> changes;
  std::map<std::string, std::size_t> index_of;
  const auto add = [&](const Report& report, std::string StackChange::*side) {
    for (const auto& [name, value] : stack_facts(report)) {
      const auto [entry, is_new] = index_of.emplace(name, changes.size());
      if (is_new) changes.push_back({name});
      changes[entry->second].*side = value.empty() ? "(empty)" : value;
    }
  };
  add(before, &StackChange::before);
  add(after, &StackChange::after);
  std::erase_if(changes, [](const StackChange& change) { return change.before == change.after; });
  return changes;
}

void compare_set_up(const Report& before, const Report& after, Comparison& comparison) {
  if (before.ranks != after.ranks) {
    comparison.warnings.push_back(strformat("the ranks differ: {}, now {}", before.ranks, after.ranks));
  }
  if (before.layout != after.layout) {
    comparison.warnings.push_back(
        strformat("the layouts differ: {}, now {}", name_of(before.layout), name_of(after.layout)));
  }
  // Sim makes a GPU for each of --ranks, so asking for fewer loses none.
  const bool asked_for_fewer = is_sim(after) && (before.ranks_given || after.ranks_given) &&
                               after.ranks < before.ranks && !after.shares_gpus;
  if (count_gpus(after) < count_gpus(before) && !asked_for_fewer) {
    comparison.changes.push_back(
        {ChangeKind::lost_gpu, after.stack.host,
         strformat("{}, now {}", counted(count_gpus(before), "GPU"), count_gpus(after))});
  }
  if (!after.stopped_because.empty() && before.stopped_because.empty())
    comparison.changes.push_back({ChangeKind::new_failure, "platform/alarm", after.stopped_because});
}

bool ran(const Result* result) { return result != nullptr && result->status != Status::skip; }

bool always_completed(const Result& result) {
  return count_runs(result, Outcome::completed) == count_runs(result);
}

std::optional<ChangeKind> classify(const Result* before, const Result* after) {
  if (after == nullptr) return ran(before) ? std::optional(ChangeKind::missing) : std::nullopt;
  const bool failed_before = before != nullptr && before->status == Status::fail;
  if (after->status == Status::fail && !failed_before) return ChangeKind::new_failure;
  if (before == nullptr) return ChangeKind::added;
  if (!ran(after)) return ran(before) ? std::optional(ChangeKind::new_skip) : std::nullopt;
  if (!ran(before)) return ChangeKind::now_runs;
  if (failed_before && after->status != Status::fail) return ChangeKind::fixed;
  // An observed outcome varies from run to run, so only its rate says anything.
  if (before->status == Status::observed && after->status == Status::observed) return std::nullopt;
  if (!failed_before && always_completed(*before) && !always_completed(*after)) return ChangeKind::new_fault;
  if (before->status != after->status || before->outcome != after->outcome) return ChangeKind::other;
  return std::nullopt;
}

std::string describe(const Result* result) {
  if (result == nullptr) return "absent";
  if (!ran(result) || (result->status == Status::pass && always_completed(*result))) {
    return std::string(name_of(result->status));
  }
  return strformat("{} ({})", name_of(result->status), describe_runs(*result));
}

std::string detail_of(const Result* before, const Result* after) {
  std::string detail = strformat("{} -> {}", describe(before), describe(after));
  if (after == nullptr) return detail;
  if (!after->reason.empty()) detail += ": " + after->reason;
  if (after->hang && !after->hang->diagnosis.culprits.empty()) {
    detail += "; culprit: " + name_ranks(after->hang->diagnosis.culprits);
  }
  return detail;
}

/// Whether the new run made the checks of the platform, on no fewer pairs of GPUs.
bool checked_as_much(const Report& before, const Report& after) {
  const bool checked =
      after.verified_gpu_pairs != 0 || (after.verified_collectives && !after.verified_collectives->empty());
  return checked && after.verified_gpu_pairs >= before.verified_gpu_pairs;
}

void compare_cases(const Report& old_report, const Report& new_report, const CompareOptions& options,
                   Comparison& comparison) {
  std::vector<Pair<Result>> ran_in_both;
  std::vector<Pair<Result>> same_standing;
  std::size_t still_failing = 0;
  std::size_t ignored = 0;
  for (const Pair<Result>& pair : pair_by_name(old_report.results, new_report.results)) {
    auto kind = classify(pair.before, pair.after);
    // A check of the platform is in a report only if it did not pass.
    if (pair.after == nullptr && is_platform_check(*pair.before) && checked_as_much(old_report, new_report))
      kind = ran(pair.before) ? ChangeKind::fixed : ChangeKind::now_runs;
    if (kind == ChangeKind::missing && options.ignore_missing) {
      ++ignored;
    } else if (kind) {
      comparison.changes.push_back({*kind, pair.name(), detail_of(pair.before, pair.after)});
    }
    if (!ran(pair.before) || !ran(pair.after)) continue;
    ran_in_both.push_back(pair);
    comparison.compared.push_back(pair.name());
    if (!kind || kind == ChangeKind::other) same_standing.push_back(pair);
    if (pair.before->status == Status::fail && pair.after->status == Status::fail) ++still_failing;
  }
  comparison.cases = ran_in_both.size();
  if (ignored != 0)
    comparison.notes.push_back(counted(ignored, "case") + " missing from the new report, ignored");
  if (still_failing != 0)
    comparison.notes.push_back(counted(still_failing, "case") + " failed in both reports");
  compare_rates(same_standing, options, comparison);
  compare_speed(ran_in_both, options, comparison);
}

}  // namespace

bool is_regression(ChangeKind kind) { return kKinds.at(static_cast<std::size_t>(kind)).regression; }

std::string_view title_of(ChangeKind kind) { return kKinds.at(static_cast<std::size_t>(kind)).title; }

std::size_t Comparison::regressions() const {
  const auto regresses = [](const Change& change) { return is_regression(change.kind); };
  return static_cast<std::size_t>(std::ranges::count_if(changes, regresses));
}

void require_complete(const Report& report, const std::string& file) {
  if (!report.partial) return;
  throw InputError(strformat("{}: a partial report cannot be compared{}", file,
                             report.stopped_because.empty() ? "" : " (" + report.stopped_because + ")"));
}

void require_same_backend(const Report& before, const Report& after, const CompareOptions& options) {
  if (is_sim(before) != is_sim(after)) {
    throw InputError(strformat("{} is from sim and {} from GPUs; sim says nothing about a real stack",
                               is_sim(before) ? options.old_file : options.new_file,
                               is_sim(before) ? options.new_file : options.old_file));
  }
  if (before.stack.backend != after.stack.backend) {
    throw InputError(strformat("{} is from the {} backend, and {} from {}", options.old_file,
                               name_of(before.stack.backend), options.new_file,
                               name_of(after.stack.backend)));
  }
}

Comparison compare_reports(const Report& before, const Report& after, const CompareOptions& options) {
  require_complete(before, options.old_file);
  require_complete(after, options.new_file);
  require_same_backend(before, after, options);
  Comparison comparison{.before = {options.old_file, before.stack.host, before.started},
                        .after = {options.new_file, after.stack.host, after.started},
                        .backend = after.stack.backend,
                        .threshold = options.threshold.value_or(default_threshold(before, after)),
                        .stack = stack_changes(before, after)};
  compare_set_up(before, after, comparison);
  compare_cases(before, after, options, comparison);
  if (count_gpus(before) == count_gpus(after)) compare_pair_speeds(before, after, comparison);
  if (comparison.cases == 0 && comparison.regressions() == 0) {
    throw InputError(strformat("no case ran in both {} and {}", options.old_file, options.new_file));
  }
  std::ranges::stable_sort(
      comparison.changes, [](const Change& first, const Change& second) { return first.kind < second.kind; });
  return comparison;
}

}  // namespace scn
