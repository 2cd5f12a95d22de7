#pragma once

#include "runtime/report/fleet/fleet.hpp"

// The state of one node of a fleet, and whether it is bad.
namespace scn {

/// Throws InputError if --exclude has taken from the `whole` report all that it showed.
void require_evidence_left(const Report& whole, const Report& report, const std::string& file);

/// Returns false, and leaves the node as it is, if its run went to the end and raised no alarm.
bool judge_if_dead(const Report& report, FleetNode& node);

/// Goes by the report and the node's comparison. `remark` says why it was not compared, if it was not.
void judge_finished(const Report& report, const std::string& remark, FleetNode& node);

}  // namespace scn
