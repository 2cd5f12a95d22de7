#pragma once

#include "scenarios/blame/scenario.hpp"
#include "scenarios/blame/situation.hpp"
#include "scenarios/blame/situation/sharing.hpp"

// The last stage: it words a situation whose blame is settled, and decides nothing.
namespace scn {

/// A fix, and the catalogue scenario that shows the mistake.
struct Advice {
  std::string fix;
  std::string_view see;
  std::string_view basis;
};

inline Advice advice_of(Rule rule) {
  return {std::string(info_of(rule).fix), info_of(rule).see, info_of(rule).basis};
}

struct Words {
  std::vector<std::string> lines;  ///< the answer first; empty ones are left out
  Advice advice;
};

/// What the words are about.
struct Scene {
  const Program& program;
  const Facts& facts;
  const History& history;
  const Situation& situation;
  const Blame& blame;
  bool mismatch_has_ended = false;
};

/// For any situation that the calls alone show, with the doubt that the blame has.
Words words_for_calls(const Scene& scene);
Words words_for_waits(const Scene& scene);
Words words_for_findings(const Scene& scene);
Words words_for_departure(const Scene& scene);

Words words_for_obstacle(const ScenarioRun& run, const SharingObstacle& obstacle);
Words words_for_phase(Phase phase, const std::vector<int>& late);
Words words_for_frozen_worker(const std::vector<int>& frozen);
Words words_for_own_ranks(const Prediction& prediction);

/// One wait to a line, from a rank that waits to where the waits end.
std::string describe_waits(const Scene& scene);
/// "Rank 3 passes count=1 to all_reduce; ranks 0..2 pass count=6 to all_reduce."
std::string describe_sides(const Scene& scene);
/// What the departing rank did in its earlier steps. It is empty if they do not tell.
std::string describe_like_steps(const Scene& scene);
/// The slips that fit the departure, if several do.
std::string describe_other_slips(const Scene& scene);
/// The sentence for the blame's doubt. It is empty if there is none, or if the situation's words hold it.
std::string describe_doubt(const Scene& scene);

Advice advice_on_platform();
Advice advice_on_cycle(const Scene& scene);
Advice advice_on_absence(const Scene& scene);
Advice advice_on_slips(const Scene& scene);
/// A sentence that counts the sends and receives of two ranks on the cycle, if they do not pair up.
std::string describe_unpaired_messages(const Scene& scene);
/// A sentence on the absent rank's group that is never closed, if it has one.
std::string describe_open_group(const Scene& scene);

/// Names a call in a sentence: "all_reduce (line 7)".
std::string cite(const Program& program, Call call);

/// A subject and its verb: "rank 2 waits", "ranks 0,1 wait".
std::string ranks_and_verb(const std::vector<int>& ranks, std::string_view verb);

/// Puts the blame, the positions and the words together.
Diagnosis compose(Cause cause, const Blame& blame, const Facts& facts, const Words& words);

}  // namespace scn
