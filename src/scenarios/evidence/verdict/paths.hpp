#pragma once

#include "scenarios/blame/job.hpp"

namespace scn::evidence {

/// The last calls of the named ranks beside those of their peers.
struct Paths {
  enum class Part : std::uint8_t {
    together,  ///< the calls met, and were alike
    apart,     ///< from the call at which the paths parted
    now,       ///< where each side stands
  };
  struct Cell {
    std::string text;  ///< "backward at train.py:49"; empty if that side has no call here
    SiteId site = kNoSite;
  };
  struct Row {
    Part part;
    std::size_t times;
    Cell peers;
    Cell named;
  };

  std::vector<int> named;
  std::vector<int> peers;
  std::vector<Row> rows;  ///< empty if no rank is named, or if the evidence has no lines
};
constexpr auto enum_names(Paths::Part /*tag*/) { return spellings("together", "apart", "now"); }

Paths compare_paths(const Trace& trace, const ModelledCalls& calls, const Diagnosis& diagnosis);

}  // namespace scn::evidence
