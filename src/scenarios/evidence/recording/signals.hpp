#pragma once

#include "scenarios/evidence/recording/pending_work.hpp"

namespace scn::recording {

/// Reduces the pending one-sided calls to those that still hold a rank up, and fills in
/// PendingWork::signalling.
///
/// One recorded wait may be for many signals, and the model's is for one. So a wait stands for the last
/// signal that it needs, and the signals before that one are left out. So is a wait whose signals have all
/// come.
void pair_signals(const RecordedRun& run, std::vector<PendingWork>& all_work);

}  // namespace scn::recording
