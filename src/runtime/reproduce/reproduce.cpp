#include "runtime/reproduce/reproduce.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace scn {
namespace {

using Clock = std::chrono::steady_clock;

/// What maintainers usually ask a reporter to try.
Environment usual_switches(const Program& program) {
  Environment switches{
      {"NCCL_P2P_DISABLE", "1"},  {"NCCL_SHM_DISABLE", "1"},     {"NCCL_NVLS_ENABLE", "0"},
      {"NCCL_CUMEM_ENABLE", "0"}, {"NCCL_RUNTIME_CONNECT", "0"}, {"NCCL_LAUNCH_ORDER_IMPLICIT", "1"},
      {"NCCL_PROTO", "Simple"},   {"NCCL_ALGO", "Ring"},         {"CUDA_MODULE_LOADING", "EAGER"}};
  if (program.any_step([](const Step& step) { return step.captured; }))
    switches["NCCL_GRAPH_MIXING_SUPPORT"] = "0";
  return switches;
}

/// Removing a final stream_sync moves a hang from the steps to the drain, and changes nothing else.
Phase phase_of(const Result& result) {
  const Phase phase = result.hang             ? result.hang->phase
                      : result.faults.empty() ? Phase::steps
                                              : result.faults.front().phase;
  return phase == Phase::drain ? Phase::steps : phase;
}

bool same_fault(const Result& a, const Result& b) {
  return a.outcome == b.outcome && phase_of(a) == phase_of(b) &&
         (!a.hang || !b.hang || a.hang->diagnosis.cause == b.hang->diagnosis.cause);
}

std::string size_of(const Specimen& specimen) {
  return counted(specimen.program.steps.size(), "rank") + " and " +
         counted(written_steps(specimen.program), "step");
}

class Reproducer {
 public:
  Reproducer(const Case& the_case, const ReproduceOptions& options)
      : case_(the_case),
        options_(options),
        runner_(single_runs()),
        out_{.name = the_case.name(), .header = runner_.header()} {}

  Reproduction run() && {
    shrinking_.story = "Reduced by nccl-scenarios reproduce.";
    shrinking_.predict = [this](const Program& program) { return predict(program); };
    shrinking_.out_of_time = [this] { return spent(2); };
    const Specimen original = make_specimen(case_, out_.header.ranks, shrinking_);
    if (const std::optional<Result> fault = count(original.prediction.verdict)) {
      out_.finding = {
          .original = original, .minimal = original, .shrinking = "It was not shrunk.", .result = *fault};
      if (options_.shrink) shrink_finding();
      gather_evidence();
      out_.header = runner_.header();  // other layouts would add their own settings
      if (options_.switches) try_changes();
    }
    runner_.finish();
    out_.stopped_because = runner_.stopped_because();
    return std::move(out_);
  }

 private:
  RunOptions single_runs() {
    RunOptions run = options_.run;
    run.repeat = 1;
    run.rerun_failures = false;
    run.on_hang = [this](const std::vector<int>& pids) {
      if (debug_files_) debug_files_->saw_hang(pids);
    };
    return run;
  }

  /// For the GPUs and the settings that a run would have.
  [[nodiscard]] Prediction predict(Program program) const {
    Case sized = case_;
    sized.min_ranks = sized.max_ranks = program.ranks();
    program.environment.insert(out_.header.environment.begin(), out_.header.environment.end());
    return check(program, runner_.deployment(sized));
  }

  [[nodiscard]] bool stopped() const { return !runner_.stopped_because().empty(); }
  [[nodiscard]] bool spent(int thirds) const {
    return stopped() || Clock::now() - started_ >= options_.budget / 3 * thirds;
  }

  /// Up to `runs` runs, but only one once `thirds` of the budget are spent. Keeps the first of each outcome.
  Tally tally(const Case& the_case, int runs, int thirds, std::map<Outcome, Result>* examples = nullptr) {
    Tally tally;
    do {
      Result result = runner_.run_again(the_case, tally.total());
      if (!result.outcome) {
        if (tally.runs.empty()) tally.skipped = result.reason;
        break;
      }
      ++tally.runs[*result.outcome];
      if (examples != nullptr) examples->try_emplace(*result.outcome, result);
    } while (tally.total() < runs && !spent(thirds));
    return tally;
  }

  /// A run with the fault to pursue: a hang if there was one.
  std::optional<Result> count(Verdict predicted) {
    Case counted_case = case_;
    // A hang that the rules foresee needs no long timeout, whatever the file expects.
    if (predicted != Verdict::ok) counted_case.expect = {.verdict = predicted};
    std::map<Outcome, Result> faults;
    out_.rate = tally(counted_case, options_.run.repeat, 1, &faults);
    options_.say(strformat("{}: {}. Predicted: {}{}.", out_.name, out_.rate.words(), name_of(predicted),
                           predicted == Verdict::undefined ? " behaviour" : ""));
    faults.erase(Outcome::completed);
    if (faults.empty()) return std::nullopt;
    const auto& [outcome, result] = *faults.begin();
    // Enough runs to see an intermittent fault nine times in ten.
    const double missed = 1 - static_cast<double>(out_.rate.runs[outcome]) / out_.rate.total();
    tries_ = missed == 0 ? 1 : static_cast<int>(std::ceil(std::log(0.1) / std::log(missed)));
    return result;
  }

  std::optional<Result> show_fault(const Case& the_case, int tries, int thirds) {
    for (int run = 0; run < tries && !(run == 0 ? stopped() : spent(thirds)); ++run) {
      Result result = runner_.run_again(the_case, run);
      if (same_fault(result, out_.finding->result)) return result;
      if (!result.outcome) break;
    }
    return std::nullopt;
  }

  /// Adopts the specimen as the minimal one if a real run shows the fault.
  bool confirm(const Specimen& specimen, int tries) {
    std::optional<Result> result = show_fault(specimen.the_case, tries, 2);
    if (!result) return false;
    out_.finding->minimal = specimen;
    out_.finding->result = std::move(*result);
    return true;
  }

  [[nodiscard]] bool is_certain() const {
    const Verdict verdict = out_.finding->original.prediction.verdict;
    const Result& result = out_.finding->result;
    return (verdict == Verdict::hang && result.outcome == Outcome::hang) ||
           (verdict == Verdict::error && result.outcome == Outcome::error);
  }

  /// The checker goes first, and alone where the fault is certain. Real runs do what it cannot.
  void shrink_finding() {
    Reproduced& finding = *out_.finding;
    bool done = false;
    if (finding.original.prediction.verdict != Verdict::ok) {
      shrinking_.details = is_certain();
      done = confirm(shrink(finding.original, shrinking_), std::max(tries_, 2)) && shrinking_.details;
    }
    if (!done) {
      shrinking_.details = true;
      shrinking_.still_fails = [this](const Specimen& specimen) { return confirm(specimen, tries_); };
      shrink(finding.minimal, shrinking_);
    }
    finding.shrinking =
        strformat("Shrunk from {} to {}", size_of(finding.original), size_of(finding.minimal));
    if (finding.minimal.text() == finding.original.text())
      finding.shrinking = "Not shrunk from " + size_of(finding.original);
    if (finding.minimal.program.ranks() < finding.original.program.ranks()) {
      finding.shrinking += ", keeping " + name_ranks(finding.minimal.original_rank);
    }
    finding.shrinking += stopped()  ? "; shrinking was stopped."
                         : spent(2) ? "; shrinking ran out of time."
                                    : ".";
    options_.say(finding.shrinking);
  }

  void gather_evidence() {
    Reproduced& finding = *out_.finding;
    for (int run = 0; run < std::max(tries_, 2) && !(run == 0 ? stopped() : spent(3)); ++run) {
      debug_files_.emplace();
      Case logged = finding.minimal.the_case;
      logged.isolation = Isolation::process;
      for (const auto& [name, value] : debug_files_->environment()) logged.environment[name] = value;
      std::optional<Result> result = show_fault(logged, 1, 3);
      if (!result) continue;
      finding.result = std::move(*result);
      finding.evidence = debug_files_->take();
      break;
    }
    debug_files_.reset();
  }

  void try_change(std::string change, const std::function<Tally()>& runs) {
    Variation variation{std::move(change),
                        spent(3) ? Tally{.skipped = stopped() ? "stopped" : "no time left"} : runs()};
    options_.say(strformat("  {:32}{}", variation.change, variation.tally.words()));
    out_.finding->variations.push_back(std::move(variation));
  }

  void try_changes() {
    const Specimen& minimal = out_.finding->minimal;
    options_.say("With one thing changed:");
    for (const Layout layout : {Layout::threads, Layout::processes, Layout::single_thread}) {
      if (layout == out_.finding->result.layout) continue;
      Case changed = minimal.the_case;
      changed.layout = layout;
      try_change(strformat("--layout {}", name_of(layout)), [&] { return tally(changed, tries_, 3); });
    }
    for (const auto& [name, value] : usual_switches(minimal.program)) {
      Case changed = minimal.the_case;
      if (std::exchange(changed.environment[name], value) == value) continue;
      try_change(strformat("{}={}", name, value), [&] { return tally(changed, tries_, 3); });
    }
  }

  const Case& case_;
  const ReproduceOptions& options_;
  Clock::time_point started_ = Clock::now();
  std::optional<DebugFiles> debug_files_;  ///< only during the runs that gather evidence
  Runner runner_;
  ShrinkOptions shrinking_;
  Reproduction out_;
  int tries_ = 1;
};

}  // namespace

int Tally::total() const {
  int sum = 0;
  for (const auto& [outcome, count] : runs) sum += count;
  return sum;
}

std::string Tally::words() const {
  if (runs.empty()) return "not run: " + skipped;
  std::vector<std::string> parts;
  for (const auto& [outcome, count] : runs) {
    parts.push_back(strformat("{} in {} of {}", name_of(outcome), count,
                              counted(static_cast<std::size_t>(total()), "run")));
  }
  // `completed` sorts first, and matters least.
  if (runs.contains(Outcome::completed)) std::rotate(parts.begin(), parts.begin() + 1, parts.end());
  return join(parts, ", ");
}

Reproduction reproduce(const Case& the_case, const ReproduceOptions& options) {
  return Reproducer(the_case, options).run();
}

}  // namespace scn
