#pragma once

#include <span>

#include "runtime/process/signals.hpp"
#include "runtime/report/result.hpp"
#include "runtime/supervisor/executor.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/model/model.hpp"
#include "scenarios/support/units.hpp"

namespace scn {

/// Runs cases in worker processes under the watchdog. It never touches CUDA itself.
class Runner {
 public:
  /// Asks a worker what the stack is. Throws Unavailable or InputError.
  explicit Runner(RunOptions options);

  /// The stack and settings, with no results.
  [[nodiscard]] const Report& header() const { return header_; }

  /// Where the case's ranks would run.
  [[nodiscard]] Deployment deployment(const Case& the_case) const;

  /// Announces all the cases that will run, so that the settings can suit them. It is optional, and throws
  /// now the InputError that run() would.
  void expect_only(std::span<const Case> cases);

  /// Runs a plain all-reduce. If that fails, it looks for what makes it work, notes that in the header,
  /// stops the suite and returns the failure.
  std::optional<Result> triage(std::span<const Case> upcoming = {});

  /// Runs the case `repeat` times and judges it. Workers for the `upcoming` cases may start meanwhile.
  /// A case that is cut short before it has an outcome is a skip.
  Result run(const Case& the_case, std::span<const Case> upcoming = {});

  /// Waits until every worker is gone, or one will not die.
  void finish();

  /// Why nothing more should run, such as a signal or a worker that will not die. It is empty while all is
  /// well.
  [[nodiscard]] std::string stopped_because() const;

 private:
  void note_settings();
  [[nodiscard]] Placement place(const Case& the_case, std::span<const Case> upcoming = {}) const;
  [[nodiscard]] bool needs_fresh_worker(const Case& before, const Case& next) const;
  [[nodiscard]] int queues_for(const Case& the_case) const;
  [[nodiscard]] Program program_of(const Case& the_case, int ranks) const;
  [[nodiscard]] std::vector<Placement> standbys(const Case& current, int repeats,
                                                std::span<const Case> upcoming) const;
  Result run_placed(const Case& the_case, Placement placement, std::span<const Case> upcoming, int repeats,
                    bool rerun);
  void repeat(const Task& task, std::span<const Case> upcoming, int repeats, bool rerun, Result& result);

  RunOptions options_;
  SignalCatcher signals_;
  WorkerPools pools_{options_};
  Placer placer_{options_, pools_.infos()};
  Executor executor_{options_, pools_};
  Report header_;
  std::string stopped_;
  std::map<const Case*, int> queues_;  ///< the hardware queues that each announced case needs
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
