#include "cli/analysis_files.hpp"
#include "cli/run_flags.hpp"
#include "runtime/watch/job.hpp"
#include "runtime/watch/watcher.hpp"

namespace scn {
namespace {

Flags watch_command_flags() {
  return Flags{{"out", "FOLDER", "Keeps the recordings there. The nodes of one job must share it."},
               {"timeout", "TIME", "How long ranks may wait for another before that is reported (60s)."},
               {"kill", "", "Ends the job after a report, with exit code 1."}} +
         AnalysisFiles::flags();
}

Exit watch_command(const Arguments& arguments) {
  const AnalysisFiles outputs(arguments);
  if (outputs.owns_standard_output())
    throw InputError("standard output belongs to the job; give a file to write");
  watch::Options options{
      .command = arguments.words,
      .out = arguments.text("out"),
      .timeout = arguments.parsed("timeout", parse_timeout).value_or(std::chrono::minutes(1)),
      .kill = arguments.has("kill")};
  if (!outputs.files().empty()) options.save = std::bind_front(&AnalysisFiles::save, &outputs);
  if (const std::optional<int> status = watch::watch(options)) watch::exit_like(*status);
  return Exit::found_fault;
}

const Registration kWatch({"watch", kTakesCommand,
                           "Runs any program, and explains its NCCL hang as it happens.", watch_command_flags,
                           watch_command});

}  // namespace
}  // namespace scn
