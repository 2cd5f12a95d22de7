#pragma once

#include <span>

#include "runtime/process/signals.hpp"
#include "runtime/report/result.hpp"
#include "runtime/supervisor/executor.hpp"
#include "runtime/supervisor/placement/shards.hpp"
#include "runtime/supervisor/platform/nccl_log.hpp"
#include "runtime/supervisor/platform/triage.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

/// Runs cases in worker processes under the watchdog. It never touches CUDA itself.
class Runner {
 public:
  /// Asks a worker what the stack is. Throws Unavailable or InputError.
  explicit Runner(RunOptions options);
  /// A runner for one shard of the cases that were announced to `whole`. It may be used on another thread.
  Runner(const Runner& whole, const std::vector<int>& devices);

  /// The stack and settings, with no results.
  [[nodiscard]] const Report& header() const { return header_; }

  /// Where the case's ranks would run.
  [[nodiscard]] Deployment deployment(const Case& the_case) const;

  /// Announces all the cases that will run, so that the settings can suit them. It is optional, and throws
  /// now the InputError that run() would.
  void expect_only(std::span<const Case> cases);

  /// Which of the announced `cases` can run side by side, and on which GPUs.
  [[nodiscard]] ShardPlan plan(std::span<const Case> cases) const;

  /// Puts a long list of announced cases in an order that needs few workers. The correct ones come first.
  void order(std::vector<std::size_t>& indexes, std::span<const Case> cases) const;

  /// Returns a failure, and stops the suite, if a node shows fewer GPUs than --require-gpus asks for.
  std::optional<Result> check_gpu_count();
  /// Runs a plain all-reduce, a transfer between every two GPUs of a host, and every collective. It notes in
  /// the header what that covered, and returns the checks that did not pass. If the all-reduce fails, it
  /// looks for what makes it work, notes that too, and stops the suite.
  std::vector<Result> check_platform(std::span<const Case> upcoming = {});

  /// Runs the case `repeat` times and judges it. Workers for the `upcoming` cases may start meanwhile.
  /// A case that is cut short before it has an outcome is a skip.
  Result run(const Case& the_case, std::span<const Case> upcoming = {});
  /// Runs the case once, as run number `run` of its repeats would be.
  Result run_again(const Case& the_case, int run);

  /// Waits until every worker is gone, or one will not die.
  void finish();

  /// Why nothing more should run, such as a signal or a worker that will not die. Empty while all is well.
  [[nodiscard]] std::string stopped_because() const;

 private:
  /// What a case's program asks of the machine.
  struct Demand {
    int kernels_per_rank = 1;
    Queues queues;                  ///< that the tool must ask for
    std::string cta_limit;          ///< the NCCL_MAX_CTAS that the tool must set; empty for none
    Queues busy_queues;             ///< as queues_needed() counts them
    bool needs_machine = false;     ///< as in CaseSize
    bool needs_own_worker = false;  ///< it takes no worker that has run another case
    bool ends_worker = false;       ///< no other case is likely to get its worker
    std::string too_large;          ///< why it has no program with this many ranks
  };
  /// Which runs of a case to make.
  struct Runs {
    int first = 0;
    int count = 1;
    bool rerun_failure = false;
  };
  /// A case is known by its scenario, variant and values, so that a copy of it is found too.
  using CaseKey = std::tuple<const Scenario*, std::string, Bindings>;

  void describe_run();
  void note_settings();
  [[nodiscard]] bool has_peer_processes() const {
    return options_.cluster != nullptr || !options_.own_ranks.empty();
  }
  [[nodiscard]] Verdict expected_of(const Case& the_case) const;
  [[nodiscard]] Demand measure(const Case& the_case) const;
  [[nodiscard]] Demand demand_of(const Case& the_case) const;
  [[nodiscard]] PlacementRequest request_for(const Case& the_case, int kernels_per_rank) const;
  [[nodiscard]] bool starts_afresh(const Task& task, int run) const;
  [[nodiscard]] Placement place(const Case& the_case, std::span<const Case> upcoming = {}) const;
  [[nodiscard]] bool needs_fresh_worker(const Case& before, const Case& next) const;

  // The checks of the platform. Each has NCCL write to the `log`, and returns its result unless all is well.
  std::vector<Result> run_checks(std::span<const Case> upcoming);
  std::optional<Result> check_all_reduce(const CapturedLog& log, std::span<const Case> upcoming);
  std::optional<Result> check_collectives(const CapturedLog& log, std::span<const Case> upcoming);
  std::optional<Result> check_gpu_pairs(const CapturedLog& log, std::span<const Case> upcoming);
  std::optional<Result> check_pair_speed(const CapturedLog& log);
  Result run_check(Case check, const CapturedLog& log, std::span<const Case> upcoming);
  [[nodiscard]] Retry retrying(const Case& the_case, Layout layout);

  [[nodiscard]] Program program_of(const Case& the_case, int ranks) const;
  [[nodiscard]] std::vector<Placement> standbys(const Case& current, int fresh_runs,
                                                std::span<const Case> upcoming) const;
  Result run_placed(const Case& the_case, Placement placement, std::span<const Case> upcoming, Runs runs);
  void excuse_graphs(const Task& task, Result& result);
  Attempt attempt_unspoilt(const Task& task, const std::vector<Placement>& standbys);
  void repeat(Task& task, std::span<const Case> upcoming, Runs runs, Result& result);

  RunOptions options_;
  SignalCatcher signals_;
  WorkerPools pools_{options_};
  Placer placer_{options_, pools_.infos()};
  Executor executor_{options_, pools_};
  Report header_ = new_report();
  std::string stopped_;
  std::map<CaseKey, Demand, std::less<>> demands_;  ///< of the announced cases
  std::size_t most_standbys_ = options_.layout == Layout::processes ? 1 : 3;
};

/// Cases that are made while a run goes on.
class CaseFeed {
 public:
  virtual ~CaseFeed() = default;

  /// Returns nullopt when there are no more cases.
  virtual std::optional<Case> next(const Runner& runner) = 0;
  /// Called before the result is reported, so that the feed can add to it.
  virtual void case_ended(const Case& the_case, Result& result) = 0;
};

}  // namespace scn
