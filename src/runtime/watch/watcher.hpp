#pragma once

#include "scenarios/evidence/verdict/verdict.hpp"

// `watch` runs a job with the recorder preloaded, reads the recordings as they are written, and reports a
// hang.
//
//   job.cpp            starts the command, and passes signals and the exit code through
//   node.cpp           keeps the recordings of this node, and publishes them in the --out folder
//   process_file.cpp   follows one of them
//   watcher.cpp        decides when to judge them, and when to speak
namespace scn::watch {

struct Options {
  std::vector<std::string> command;
  std::string out;  ///< empty for a temporary folder, which is kept only after a report
  Duration timeout{};
  bool kill = false;

  /// If it is set, it gets each diagnosis that is reported, and in the end the one that holds.
  std::function<void(const evidence::JobDiagnosis&)> save;
};

/// Returns the status that waitpid gave for the command; nothing if `kill` ended it. Throws InputError only
/// before the command has started.
std::optional<int> watch(const Options& options);

}  // namespace scn::watch
