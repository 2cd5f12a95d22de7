#pragma once

#include "scenarios/blame/situation/job.hpp"
#include "scenarios/blame/words/words.hpp"

namespace scn {

/// For evidence that shows where threads stand, and for how long.
Words words_for_live_job(const Trace& trace, const Scene& scene);

/// For evidence that only lists calls.
Words words_for_logged_job(const Trace& trace, const ModelledCalls& calls, const Scene& scene,
                           JobVerdict verdict);

JobAnswer word_answer(const Trace& trace, const ModelledCalls& calls, const Conclusion& by_calls,
                      const WeighedClues& clues);

}  // namespace scn
