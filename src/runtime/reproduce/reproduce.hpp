#pragma once

#include "runtime/reproduce/debug_files.hpp"
#include "runtime/supervisor/runner.hpp"
#include "scenarios/shrink/shrink.hpp"

namespace scn {

struct ReproduceOptions {
  RunOptions run;  ///< `repeat` runs give the rate
  /// Counting may take a third of it, and shrinking the second. The runs that confirm and document the fault
  /// are made regardless.
  Duration budget = std::chrono::minutes(3);
  bool shrink = true;
  bool switches = true;
  std::function<void(const std::string& line)> say = [](const std::string& /*line*/) {};
};

/// How some runs ended.
struct Tally {
  std::map<Outcome, int> runs;
  std::string skipped;  ///< why there are none

  [[nodiscard]] int total() const;
  /// "hang in 3 of 10 runs, completed in 7"
  [[nodiscard]] std::string words() const;
};

/// The minimal scenario with one thing changed.
struct Variation {
  std::string change;  ///< "NCCL_P2P_DISABLE=1" or "--layout processes"
  Tally tally;
};

struct Reproduced {
  Specimen original;
  Specimen minimal;
  std::string shrinking;  ///< what became of it, in a sentence
  Result result;          ///< of a run of `minimal` that showed the fault
  Files evidence;         ///< from that run
  std::vector<Variation> variations;
};

struct Reproduction {
  std::string name;
  Report header;
  Tally rate;
  std::string stopped_because;
  std::optional<Reproduced> finding;  ///< none if every run completed, or none could run
};

/// Throws what Runner's constructor throws. After a signal it returns what it has.
Reproduction reproduce(const Case& the_case, const ReproduceOptions& options);

}  // namespace scn
