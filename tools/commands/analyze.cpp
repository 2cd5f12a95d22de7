#include <malloc.h>
#include <unistd.h>

#include "cli/analysis_files.hpp"
#include "runtime/process/parallel.hpp"
#include "runtime/watch/inspect.hpp"
#include "scenarios/evidence/evidence.hpp"

namespace scn {
namespace {

using evidence::JobDiagnosis;

JobDiagnosis analyze_paths(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.words;
  if (paths.empty() && isatty(STDIN_FILENO) != 0)
    throw InputError("analyze needs a file, a folder or standard input");
  if (paths.empty()) paths.emplace_back("-");
  // Each file needs much the same memory as the last. Returning it to the kernel in between is slow.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_MXFAST, 0);  // a wide job frees millions of small blocks, and merging them later is slower
  evidence::Evidence files;
  files.add_paths(paths, for_each_in_parallel);
  files.keep_run_of(arguments.text("run"));
  return evidence::analyze(std::move(files).traces(watch::make_symbolizer()));
}

Flags analyze_command_flags() {
  return Flags{{"check", "", "Also exits with 1 if recorded calls could hang."},
               {"run", "HOST:PID", "Reads only the recorded run that includes this process."}} +
         AnalysisFiles::flags();
}

Exit analyze_command(const Arguments& arguments) {
  const AnalysisFiles outputs(arguments);
  const JobDiagnosis analysis = analyze_paths(arguments);
  if (!outputs.owns_standard_output()) print(format_analysis(analysis));
  outputs.save(analysis);
  for (const auto& [flag, path] : outputs.files()) {
    if (flag == "emit" && !outputs.owns_standard_output())
      print(strformat("\nWrote {}. Give it to `nccl-scenarios reproduce` or `run`.\n", printable(path)));
  }
  const bool fails_check = arguments.has("check") && analysis.checked && analysis.checked->fails();
  return analysis.diagnosis.culprits.empty() && !fails_check ? Exit::ok : Exit::found_fault;
}

const Registration kAnalyze({"analyze", "PATH...",
                             "Finds the culprit in a job's console, logs, dumps, stacks or recordings.",
                             analyze_command_flags, analyze_command,
                             "analyze slurm-1234.out\n"
                             "analyze recordings --html hang.html --emit hang.scn"});

}  // namespace
}  // namespace scn
