#pragma once

#include "scenarios/evidence/recording/places.hpp"
#include "scenarios/evidence/trace.hpp"

namespace scn::recording {

/// The trace of one run, as sort_into_runs() gives them. Its program holds what was unfinished when the
/// processes were last seen. Throws InputError if the recordings contradict each other.
evidence::Trace to_trace(std::vector<Recording> recordings, Symbolizer symbolizer = {});

}  // namespace scn::recording
