#pragma once

#include "scenarios/evidence/recording/pending_work.hpp"

namespace scn::recording {

/// Keeps only the pending one-sided calls that still hold a rank up.
/// Also fills in PendingWork::signalling.
///
/// One recorded wait may be for many signals, and the model's is for one. So a wait stands for the last
/// signal that it needs, and the signals before that one are left out.
/// A wait whose signals have all come is left out too.
void pair_signals(const RecordedRun& run, std::vector<PendingWork>& all_work);

}  // namespace scn::recording
