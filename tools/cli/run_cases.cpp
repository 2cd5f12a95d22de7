#include <chrono>
#include <future>
#include <mutex>

#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "runtime/backend/backend.hpp"
#include "runtime/process/signals.hpp"
#include "runtime/report/console.hpp"
#include "runtime/report/measures.hpp"
#include "runtime/supervisor/pool/cluster.hpp"
#include "runtime/supervisor/pool/worker_pools.hpp"
#include "scenarios/support/host.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

/// With no more cases than this, letting each fail takes less time than the triage.
constexpr std::size_t kCasesNotWorthTriage = 4;

Cluster* cluster = nullptr;

/// Tells the files and the console. If the console cannot be written, the files still get everything.
class Reporters {
 public:
  Reporters(const Arguments& arguments, Reporter& console)
      : files_(arguments), console_(files_.owns_standard_output() ? nullptr : &console) {}

  void tell(const std::function<void(Reporter&)>& event) {
    told_ = true;
    for (Reporter* reporter : {static_cast<Reporter*>(&files_), console_}) {
      try {
        if (reporter != nullptr) event(*reporter);
      } catch (const InputError& error) {
        if (trouble_.empty()) trouble_ = error.what();
        if (reporter == console_) console_ = nullptr;
      }
    }
  }

  /// With no report, a node whose driver is broken would be missing from a fleet, or keep an earlier pass.
  void could_not_start(const RunOptions& options, const std::string& why) {
    if (told_) return;
    console_ = nullptr;
    const Report report{.tool_version = std::string(tool_version()),
                        .partial = true,
                        .stopped_because = why,
                        .stack = {.backend = options.backend, .host = host_name()},
                        .layout = options.layout};
    tell([&](Reporter& reporter) { reporter.suite_ended(report); });
  }

  [[nodiscard]] bool writes_files() const { return !files_.empty(); }
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

 private:
  ReportFiles files_;
  Reporter* console_;
  bool told_ = false;
  std::string trouble_;
};

/// A checksum for each scenario, over its text and the cases that were selected.
std::map<std::string, std::string> inputs_of(const std::vector<Case>& cases) {
  std::map<const Scenario*, std::string> contents;
  for (const Case& the_case : cases) {
    std::string& content =
        contents.try_emplace(the_case.scenario.get(), the_case.scenario->file->text()).first->second;
    content += the_case.variant;
    for (const auto& [name, value] : the_case.bindings) content += name + value;
  }
  std::map<std::string, std::string> inputs;
  for (const auto& [scenario, content] : contents) {
    inputs["scenario " + scenario->name] =
        strformat("checksum {:08x}", std::hash<std::string>()(content) & 0xffffffffU);
  }
  return inputs;
}

class Suite {
 public:
  Suite(const std::vector<Case>& cases, CaseFeed* feed, const RunOptions& options, Reporters& reporters)
      : cases_(cases), feed_(feed), options_(options), reporters_(reporters), runner_(options) {}

  Exit run() {
    runner_.expect_only(cases_);
    reporters_.tell([&](Reporter& reporter) { reporter.suite_started(runner_.header(), cases_.size()); });
    check_platform();
    const bool complete = run_all();
    runner_.finish();
    return conclude(complete);
  }

 private:
  [[nodiscard]] std::string alarm() const {
    return runner_.stopped_because().empty() ? shard_alarm_ : runner_.stopped_because();
  }

  [[nodiscard]] std::string stopped_because() const {
    return alarm().empty() ? reporters_.trouble() : alarm();
  }

  /// Reports list results by their `position` in the selection. The platform's checks have position 0.
  void add(Result result, std::size_t position = 0) {
    reporters_.tell([&](Reporter& reporter) { reporter.case_ended(result); });
    if (reporters_.writes_files() || result.status == Status::fail || result.hang) {
      results_.emplace(position, std::move(result));
    } else {
      ++unlisted_[result.status];
    }
  }

  void check_platform() {
    if (const std::string lack = runner_.stopped_because(); !lack.empty() && interruption().empty()) {
      add({.name = "platform/gpu-count",
           .status = Status::fail,
           .outcome = Outcome::error,
           .reason = lack,
           .runs = {{Outcome::error, 1}}});
    } else if ((feed_ != nullptr || cases_.size() > kCasesNotWorthTriage) && options_.own_ranks.empty()) {
      reporters_.tell([](Reporter& reporter) { reporter.case_started("platform/all-reduce"); });
      if (auto failure = runner_.triage(cases_)) add(std::move(*failure));
      if (auto failure = runner_.check_gpu_pairs()) add(std::move(*failure));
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

  bool run_in_order(Runner& runner, const std::vector<std::size_t>& indexes) {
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
    reporters_.tell([&](Reporter& reporter) { reporter.case_started(the_case.name()); });
    lock.unlock();
    Result result = runner.run(the_case, upcoming);
    lock.lock();
    if (result.status == Status::skip && stopped()) return false;
    if (feed_ != nullptr) feed_->case_ended(the_case, result);
    add(std::move(result), index + 1);
    return true;
  }

  Exit conclude(bool complete) {
    Report report = runner_.header();
    for (auto& [position, result] : results_) report.results.push_back(std::move(result));
    report.unlisted = unlisted_;
    report.seconds = Seconds(std::chrono::steady_clock::now() - started_).count();
    report.stopped_because = failure_.empty() ? stopped_because() : failure_;
    report.partial = !complete || !interruption().empty();
    const bool alarmed = !alarm().empty() && options_.own_ranks.empty();
    if (!report.partial && !alarmed) report.stopped_because.clear();
    reporters_.tell([&](Reporter& reporter) { reporter.suite_ended(report); });
    if (!failure_.empty()) return Exit::tool_failed;
    if (!reporters_.trouble().empty() && interruption().empty()) throw InputError(reporters_.trouble());
    if (count_status(report, Status::fail) != 0 || alarmed || report.partial) return Exit::found_fault;
    const std::size_t ran = count_status(report, Status::pass) + count_status(report, Status::observed);
    return ran == 0 ? Exit::nothing_ran : Exit::ok;
  }

  const std::vector<Case>& cases_;
  CaseFeed* feed_;
  const RunOptions& options_;
  Reporters& reporters_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Runner runner_;
  std::mutex mutex_;  ///< shards hold it to use the reporters and the members below
  std::string shard_alarm_;
  std::multimap<std::size_t, Result> results_;
  std::map<Status, std::size_t> unlisted_;
  std::string failure_;
};

}  // namespace

void use_cluster(Cluster& processes) { cluster = &processes; }
int cluster_processes() { return cluster == nullptr ? 1 : cluster->size(); }

Exit run_cases(const std::vector<Case>& cases, const RunOptions& options, const Arguments& arguments,
               Reporter* console, CaseFeed* feed) {
  RunOptions placed = options;
  if (cluster != nullptr) {
    if (!options.own_ranks.empty()) throw InputError("--rank is for processes that no MPI launcher started");
    placed.cluster = cluster;
    placed.inputs = inputs_of(cases);
    if (cluster->index() != 0) return serve(placed), Exit::ok;
  }
  ConsoleReporter usual;
  Reporters reporters(arguments, console == nullptr ? usual : *console);
  Exit exit = Exit::found_fault;
  try {
    exit = Suite(cases, feed, placed, reporters).run();
  } catch (const Unavailable& error) {
    reporters.could_not_start(options, interruption().empty() ? error.what() : interruption());
    if (options.require_gpus == 0 && interruption().empty()) throw;
    complain(interruption().empty() ? strformat("--require-gpus is not met: {}", error.what())
                                    : interruption());
  } catch (const std::exception& error) {
    reporters.could_not_start(options, error.what());  // this node may lack what --nccl or --devices names
    throw;
  }
  if (cluster == nullptr) pass_on_signal();
  return exit;
}

}  // namespace scn
