#pragma once

#include "runtime/report/compare/comparison.hpp"

namespace scn {

enum class NodeState : std::uint8_t { refused, regressed, differs, same };
constexpr auto enum_names(NodeState /*tag*/) { return spellings("refused", "regressed", "differs", "same"); }

struct FleetNode {
  NodeState state = NodeState::same;
  std::string summary;    ///< one line; for a refusal, its cause
  Comparison comparison;  ///< without timings; after a refusal, only the labels
};

struct Fleet {
  ReportLabel baseline;
  bool sim = false;
  std::vector<FleetNode> nodes;  ///< the worst first

  [[nodiscard]] std::size_t count(NodeState state) const;
};

/// Reads the nodes' reports one at a time. One that cannot be read or compared is refused alone, so that a
/// dead node does not hide the others. `options.old_file` names the baseline.
Fleet compare_fleet(const Report& baseline, const std::vector<std::string>& files, CompareOptions options);

}  // namespace scn
