#pragma once

#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/compare/exclusions.hpp"
#include "runtime/report/fleet/report_files.hpp"

// Which nodes of a fleet are bad. docs/nodes.md gives the rules.
namespace scn {

/// In the order that they are shown.
enum class NodeState : std::uint8_t { failed, regressed, missing, undecided, refused, differs, same };
constexpr auto enum_names(NodeState /*tag*/) {
  return spellings("failed", "regressed", "missing", "undecided", "refused", "differs", "same");
}

struct FleetNode {
  NodeState state = NodeState::same;
  bool bad = false;     ///< it should take no jobs
  std::string name;     ///< the scheduler's name for it; empty if the report is not that of one known host
  std::string summary;  ///< one line, with no measured figure, so that nodes can share it
  double slowdown = 0;  ///< the largest ratio among the timers that are slower; 0 if none is
  std::size_t baseline_gpus = 0;
  bool is_busier = false;  ///< another process held its GPUs, and none held the baseline's
  Comparison comparison;   ///< without timings; only the labels if it was not compared
};

struct Fleet {
  std::optional<ReportLabel> baseline;  ///< none if the nodes were compared with each other
  BackendKind backend{};
  std::vector<FleetNode> nodes;  ///< the worst first
  std::vector<std::string> left_out;
  std::vector<std::string> notes;

  [[nodiscard]] std::size_t count(NodeState state) const;
  [[nodiscard]] std::map<std::string, int> reports_by_name() const;
};

/// What the user knows of the fleet.
struct FleetRun {
  std::vector<std::string> expected_hosts;  ///< each of them that has no report is a missing node
  bool latest_only = false;                 ///< a report of an earlier run does not count
  std::string job;  ///< the one that made the latest reports; empty if it is not known
};

/// Reads the nodes' reports. One that cannot be read or compared is refused alone, so that it
/// does not hide the others. `options.old_file` names the baseline, if there is one.
Fleet compare_fleet(const std::optional<Report>& baseline, FleetFiles files, const FleetRun& run,
                    Exclusions& exclusions, const CompareOptions& options);

/// The summary, after "up to 16 times as slow" if the `slowdown` is not 0.
std::string describe_node(const FleetNode& node, double slowdown);

/// The one-sentence answer.
std::string conclusion(const Fleet& fleet);

/// A line for each group of nodes that differ in the same way. Long lists are cut unless `everything`, which
/// also lists the nodes that do not differ.
std::string format_text(const Fleet& fleet, bool everything);
std::string format_json(const Fleet& fleet);
std::string format_junit(const Fleet& fleet);

/// A line for each bad host: its name, a tab and the reason.
std::string format_drain_list(const Fleet& fleet);
/// The same for one run: a line if its verdict is FAILED.
std::string format_drain_list(const Report& report);

}  // namespace scn
