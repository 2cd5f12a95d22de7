#pragma once

#include <memory>

#include "scenarios/evidence/verdict/user_code.hpp"

namespace scn::evidence {

/// Where the evidence shows a call.
struct Citation {
  int rank = 0;
  std::string process;
  std::string call;
  std::string place;  ///< "file:line", or the Python frame and the dump's record
  bool last = false;  ///< it is an absent rank's last call, rather than one that waits or differs
};

/// The answer about a real job, with the evidence for it.
struct JobDiagnosis : JobAnswer {
  std::shared_ptr<const Trace> trace;
  ModelledCalls calls;  ///< those that decided the verdict
  std::vector<Citation> citations;
  std::vector<std::string> notes;  ///< on the coverage, and on the clues that do not decide
  std::string which_run;           ///< a sentence, if the recordings are of several runs
  std::vector<Warning> warnings;
  UserCode code;
};

/// `checks` are for a trace with an outline. A job that has hung or failed is checked only for wrong data.
JobDiagnosis analyze(Trace trace, Checks checks = Checks::all);

/// For a job that goes on, so that where its ranks stand means nothing. The trace has an outline.
JobDiagnosis diagnose_wrong_data(Trace trace);

/// Analyzes each trace, and returns the diagnosis that tells most. Of equals it takes the last. An attempt
/// that was restarted comes after all others. A note lists the traces. It has the findings of all but those
/// that the user ran again.
JobDiagnosis analyze(std::vector<Trace> traces, Checks checks = Checks::all);

/// The last part of analyze(). The clues may be those of another trace of the same run.
JobDiagnosis diagnose_with_clues(std::shared_ptr<const Trace> trace, ModelledCalls calls,
                                 const std::vector<Clue>& clues);

/// Gives the diagnosis the lines and stacks that it lacks, from other evidence of the same run.
void borrow_lines(JobDiagnosis& best, const std::vector<JobDiagnosis>& others);

/// A call for each rank. The named ranks come first, and then those that wait directly for them.
std::vector<Citation> citations_for(const Trace& trace, const ModelledCalls& calls,
                                    const Diagnosis& diagnosis);

std::vector<std::string> notes_on(const Trace& trace);

/// A small scenario with the fault that was found, or else with the job's own calls. It expects
/// what `check` predicts. Throws InputError if the evidence holds no call to write.
std::string emit_scenario(const JobDiagnosis& result);

/// The verdict and the culprits, in one line with no newline.
std::string format_headline(const JobDiagnosis& result);

std::string format_headline(const RunFinding& finding);
/// "culprit: rank 2"
std::string format_blame(const std::vector<int>& culprits, const std::vector<int>& suspects);

// The rest are for a terminal.

/// The diagnosis, where the evidence shows it, and the coverage.
std::string format_details(const JobDiagnosis& result);
std::string format_finding(const RunFinding& finding, const Trace& trace);
/// What was checked, in a line that begins in lower case, and then what could not be.
std::string format_coverage(const CheckedRun& run);
/// All of those, under their headlines.
std::string format_analysis(const JobDiagnosis& result);

}  // namespace scn::evidence
