#pragma once

#include "scenarios/blame/situation/job.hpp"
#include "scenarios/blame/words/words.hpp"

namespace scn {

/// For evidence that shows where threads stand, and for how long.
Words words_for_live_job(const Trace& trace, const Scene& scene);

/// A sentence on what holds the rank up, if its stacks show an exception or a stuck worker.
std::string describe_hold_up(const Trace& trace, int rank);
/// The fix for a rank that is stuck or has died, if its stacks or its end tell one.
std::string advice_by_stack(const Trace& trace, int rank);

/// For evidence that only lists calls.
Words words_for_logged_job(const Trace& trace, const ModelledCalls& calls, const Scene& scene,
                           JobVerdict verdict);

JobAnswer word_answer(const Trace& trace, const ModelledCalls& calls, const Conclusion& by_calls,
                      const WeighedClues& clues);

}  // namespace scn
