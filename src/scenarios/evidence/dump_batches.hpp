#pragma once

#include "scenarios/evidence/dump.hpp"

namespace scn::evidence {

/// Leaves only calls in `entries`. A batch of sends and receives becomes a group with the state of its
/// closing entry; a batch of collectives, which has one sequence number, becomes one call with their total
/// size.
void resolve_batches(Dump& dump);

}  // namespace scn::evidence
