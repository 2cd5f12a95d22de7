#pragma once

#include <optional>

#include "scenarios/blame/scenario.hpp"

namespace scn {

/// A way in which ranks on one GPU are known to hold each other up, and which the model has no wait for.
struct SharingObstacle {
  enum class Kind : std::uint8_t { overload, launch_blocking, graph_of_several_calls, copies_in_one_queue };
  Kind kind;
  const Position* copy = nullptr;   ///< this and the next are for copies_in_one_queue
  const Position* ahead = nullptr;  ///< the work that another rank's copy waits for
};

/// For a hang that the rules do not explain.
std::optional<SharingObstacle> find_sharing_obstacle(const ScenarioRun& run, const Facts& facts);

}  // namespace scn
