#include "runtime/supervisor/suite.hpp"

#include <chrono>
#include <future>
#include <mutex>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/node_verdict.hpp"

namespace scn {
namespace {

void apply_floor(double floor, const Report& header, Result& result) {
  if (floor == 0 || result.name != kBandwidthCase || result.status == Status::fail) return;
  const double measured = result.timings.empty() ? 0 : bus_bandwidth(result.timings.front());
  if (measured >= floor) return;
  result.status = Status::fail;
  if (!result.timings.empty() && has_gpu_in_use(header)) result.obstacle = Obstacle::gpu_in_use;
  result.outcome = result.outcome.value_or(Outcome::error);
  result.reason = result.timings.empty() ? "--min-busbw cannot be judged: " + result.reason
                                         : strformat("bus bandwidth is {}, below the floor of {}",
                                                     format_bandwidth(measured), format_bandwidth(floor));
}

class Suite {
 public:
  Suite(const std::vector<Case>& cases, CaseFeed* feed, const RunOptions& options, Reporter& reporter)
      : cases_(cases), feed_(feed), options_(options), reporter_(reporter), runner_(options) {}

  Report run() {
    runner_.expect_only(cases_);
    reporter_.suite_started(runner_.header(), cases_.size());
    check_platform();
    const bool complete = run_all();
    runner_.finish();
    return conclude(complete);
  }

 private:
  [[nodiscard]] std::string alarm() const {
    return runner_.stopped_because().empty() ? shard_alarm_ : runner_.stopped_because();
  }

  [[nodiscard]] bool fails_fast() const { return options_.fail_fast && !first_failure_.empty(); }

  [[nodiscard]] std::string stopped_because() const {
    if (!alarm().empty()) return alarm();
    if (fails_fast()) return strformat("{} failed, and --fail-fast was given", first_failure_);
    return reporter_.trouble();
  }

  /// Reports list results by their `position` in the selection. The platform's checks have position 0.
  void add(Result result, std::size_t position = 0) {
    reporter_.case_ended(result);
    if (result.status == Status::fail && first_failure_.empty()) first_failure_ = result.name;
    if (feed_ == nullptr || reporter_.needs_every_result() || result.status == Status::fail || result.hang) {
      results_.emplace(position, std::move(result));
    } else {
      ++unlisted_[result.status];
    }
  }

  void check_platform() {
    if (std::optional<Result> lack = runner_.check_gpu_count()) {
      add(std::move(*lack));
    } else if (options_.checks_platform.value_or(feed_ != nullptr || cases_.size() > kTooFewCasesToJudge) &&
               options_.own_ranks.empty()) {
      reporter_.case_started("platform/all-reduce");
      for (Result& check : runner_.check_platform(cases_)) add(std::move(check));
    }
  }

  /// Whatever goes wrong, the finished results are still written.
  bool run_all() {
    try {
      const ShardPlan plan = runner_.plan(cases_);
      if (!run_in_order(runner_, plan.alone)) return false;
      for (const std::vector<Shard>& wave : plan.waves) {
        if (!run_wave(wave)) return false;
      }
      while (const auto next = feed_ == nullptr ? std::nullopt : feed_->next(runner_)) {
        if (!run_case(runner_, *next, {}, cases_.size())) return false;
      }
      return true;
    } catch (const std::exception& error) {
      failure_ = error.what();
      conclude(false);
      throw;
    }
  }

  // The next three return false if the run was stopped first.

  bool run_wave(const std::vector<Shard>& wave) {
    runner_.finish();  // its workers hold every GPU
    const auto run_shard = [this](const Shard& shard) {
      Runner runner(runner_, shard.devices);
      const bool complete = run_in_order(runner, shard.cases);
      runner.finish();
      const std::lock_guard lock(mutex_);
      shard_has_unkillable_worker_ |= runner.header().unkillable_worker;
      if (shard_alarm_.empty()) shard_alarm_ = runner.stopped_because();
      return complete;
    };
    std::vector<std::future<bool>> shards;
    shards.reserve(wave.size());
    for (const Shard& shard : wave)
      shards.push_back(
          std::async(options_.one_at_a_time ? std::launch::deferred : std::launch::async, run_shard, shard));
    return std::ranges::count_if(shards, [](auto& shard) { return !shard.get(); }) == 0;
  }

  bool run_in_order(Runner& runner, std::vector<std::size_t> indexes) {
    runner.order(indexes, cases_);
    std::vector<Case> chosen;
    chosen.reserve(indexes.size());
    for (const std::size_t index : indexes) chosen.push_back(cases_[index]);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (!run_case(runner, chosen[i], std::span(chosen).subspan(i + 1), indexes[i])) return false;
    }
    return true;
  }

  bool run_case(Runner& runner, const Case& the_case, std::span<const Case> upcoming, std::size_t index) {
    std::unique_lock lock(mutex_);
    const auto stopped = [&] { return !stopped_because().empty() || !runner.stopped_because().empty(); };
    if (stopped()) return false;
    reporter_.case_started(the_case.name());
    lock.unlock();
    Result result = runner.run(the_case, upcoming);
    lock.lock();
    if (result.status == Status::skip && stopped()) return false;
    apply_floor(options_.min_bus_bandwidth, runner.header(), result);
    if (feed_ != nullptr) feed_->case_ended(the_case, result);
    add(std::move(result), index + 1);
    return true;
  }

  Report conclude(bool complete) {
    Report report = runner_.header();
    for (auto& [position, result] : results_) report.results.push_back(std::move(result));
    report.unkillable_worker |= shard_has_unkillable_worker_;
    report.unlisted = unlisted_;
    report.seconds = Seconds(std::chrono::steady_clock::now() - started_).count();
    report.stopped_because = failure_.empty() ? stopped_because() : failure_;
    report.partial = !complete || !interruption().empty();
    report.stopped_by_fail_fast = report.partial && failure_.empty() && alarm().empty() && fails_fast();
    const bool alarmed = !alarm().empty() && options_.own_ranks.empty();
    if (!report.partial && !alarmed) report.stopped_because.clear();
    reporter_.suite_ended(report);
    return report;
  }

  const std::vector<Case>& cases_;
  CaseFeed* feed_;
  const RunOptions& options_;
  Reporter& reporter_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Runner runner_;
  std::mutex mutex_;  ///< shards hold it to use the reporter and the members below
  std::string shard_alarm_;
  bool shard_has_unkillable_worker_ = false;
  std::multimap<std::size_t, Result> results_;
  std::map<Status, std::size_t> unlisted_;
  std::string first_failure_;  ///< the name of a case
  std::string failure_;        ///< of the tool itself
};

}  // namespace

Report run_suite(const std::vector<Case>& cases, const RunOptions& options, Reporter& reporter,
                 CaseFeed* feed) {
  return Suite(cases, feed, options, reporter).run();
}

}  // namespace scn
