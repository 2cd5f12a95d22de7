#pragma once

#include <memory>

#include "scenarios/evidence/verdict/trial.hpp"

namespace scn::evidence {

/// What the evidence says of a real job.
struct JobDiagnosis {
  /// The culprits, or else the suspects.
  [[nodiscard]] const std::vector<int>& named() const {
    return diagnosis.culprits.empty() ? suspects : diagnosis.culprits;
  }

  std::shared_ptr<const Trace> trace;
  Trial trial;  ///< the calls that decided the verdict
  JobVerdict verdict = JobVerdict::insufficient_evidence;
  /// Names only the culprits that the evidence bears out.
  Diagnosis diagnosis;
  std::vector<int> suspects;  ///< where the waits end, if the evidence is too thin to blame those ranks
  std::string caveat;         ///< what else would leave the same evidence
  std::vector<Citation> citations;
  std::vector<std::string> notes;  ///< on the coverage: the reader's, and then the verdict's
  std::string advice;              ///< what to collect next time
  /// Why the suspects are no more than that, although their evidence is whole. It may be empty.
  std::string doubt;
  bool certain = false;  ///< the job was seen in a deadlock or a mismatch, which no more waiting can mend
};

/// Runs the model on the trace, and keeps those of its culprits that the evidence bears out.
JobDiagnosis analyze(Trace trace);

/// The part of analyze() for a trace that has a Standstill. It words the diagnosis too.
JobDiagnosis judge_standstill(const Trace& trace);

/// Judges each trace, and returns the diagnosis that tells most. Of equals it takes the last. A note lists
/// the others.
JobDiagnosis analyze(std::vector<Trace> traces);

/// Completes a result that has its verdict, culprits and suspects: adds the words, citations, notes and
/// advice. The model's diagnosis is taken as it is if the evidence bears all of it out. Otherwise only its
/// positions are.
void write_findings(JobDiagnosis& result);

/// Lets the weightiest of the clues explain a finished result, unless its calls tell more.
void weigh_clues(JobDiagnosis& result, const std::vector<Clue>& clues);

/// A small scenario with the fault that was found, or else with the job's last calls. It expects
/// what `check` predicts. Throws InputError if the evidence holds no call to write.
std::string emit_scenario(const JobDiagnosis& result);

/// The verdict and the culprits, in one line with no newline.
std::string format_headline(const JobDiagnosis& result);

/// For a terminal: the diagnosis, where the evidence shows it, and the coverage.
std::string format_findings(const JobDiagnosis& result);

inline std::string format_analysis(const JobDiagnosis& result) {
  return format_headline(result) + "\n\n" + format_findings(result);
}

}  // namespace scn::evidence
