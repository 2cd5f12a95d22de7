#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "runtime/backend/backend.hpp"
#include "runtime/process/signals.hpp"
#include "runtime/report/console_reporter.hpp"
#include "runtime/supervisor/pool/cluster.hpp"
#include "runtime/supervisor/pool/worker_pools.hpp"
#include "runtime/supervisor/suite.hpp"
#include "scenarios/support/host.hpp"

namespace scn {
namespace {

Cluster* cluster = nullptr;

/// Tells the files and the console. If the console cannot be written, the files still get everything.
class Reporters final : public Reporter {
 public:
  Reporters(const Arguments& arguments, Reporter& console)
      : files_(arguments), console_(files_.owns_standard_output() ? nullptr : &console) {}

  void suite_started(const Report& report, std::size_t cases) override {
    tell([&](Reporter& reporter) { reporter.suite_started(report, cases); });
  }
  void case_started(const std::string& name) override {
    tell([&](Reporter& reporter) { reporter.case_started(name); });
  }
  void case_ended(const Result& result) override {
    tell([&](Reporter& reporter) { reporter.case_ended(result); });
  }
  void suite_ended(const Report& report) override {
    tell([&](Reporter& reporter) { reporter.suite_ended(report); });
  }
  [[nodiscard]] bool needs_every_result() const override { return !files_.empty(); }
  [[nodiscard]] std::string trouble() const override { return trouble_; }

  /// With no report, a node whose driver is broken would be missing from a fleet, or keep an earlier pass.
  void could_not_start(const RunOptions& options, const std::string& why, Obstacle obstacle) {
    if (told_) return;
    console_ = nullptr;
    Report report = new_report();
    report.partial = true;
    report.stopped_because = interruption().empty() ? why : interruption();
    report.obstacle = interruption().empty() ? obstacle : Obstacle::interrupted;
    report.stack = {.backend = options.backend, .host = node_name(), .hostname = host_name()};
    report.layout = options.layout;
    suite_ended(report);
    if (!files_.empty() && !files_.owns_standard_output())
      complain("the run did not start, and its report files now say only that");
  }

 private:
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
    exit = exit_code_of(run_suite(cases, placed, reporters, feed));
    if (!reporters.trouble().empty() && interruption().empty()) throw InputError(reporters.trouble());
  } catch (const Unavailable& error) {
    reporters.could_not_start(options, error.what(), error.obstacle());
    if (options.require_gpus == 0 && interruption().empty()) throw;
    complain(interruption().empty() ? strformat("--require-gpus is not met: {}", error.what())
                                    : interruption());
  } catch (const std::exception& error) {
    // This node may lack what --nccl or --devices names.
    reporters.could_not_start(options, error.what(), Obstacle::software);
    throw;
  }
  if (cluster == nullptr) pass_on_signal();
  return exit;
}

}  // namespace scn
