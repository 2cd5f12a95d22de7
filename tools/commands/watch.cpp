#include "cli/analysis_files.hpp"
#include "cli/run_flags.hpp"
#include "runtime/process/signals.hpp"
#include "runtime/watch/signal_relay.hpp"
#include "runtime/watch/watcher.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

Flags watch_command_flags() {
  return Flags{
             {"out", "FOLDER",
              "Keeps the recordings there. The nodes of one job must share it. Without it, they stay in a "
              "temporary folder if there was a report."},
             {"timeout", "TIME",
              "How long ranks may wait for another before that is reported. 60s by default."},
             {"idle-at", "FILE:LINE",
              "Reports no wait by or for ranks that stand at this line, as an idle server's do.", true},
             {"check", "",
              "Also finds calls that could hang, and slow ranks. A job that exits with 0 then gives 1 if it "
              "has wrong data or could hang, and 77 if it made no communicator."},
             {"kill", "",
              "Ends the job after a report, with exit code 1. It sends SIGTERM, and SIGKILL 5 s later."},
             {"kill-ranks", "",
              "Ends the ranks after a report, by SIGKILL, and leaves their launcher to restart them."},
             {"on-report", "COMMAND",
              "Starts this shell command for each report. $NCCL_SCENARIOS_REPORT is the path of its JSON."}} +
         AnalysisFiles::flags();
}

/// A folder that this node cannot make, as on a full disk, is no reason to refuse the job.
std::filesystem::path make_out_folder(const std::string& out) {
  std::error_code error;
  std::filesystem::create_directories(out, error);
  if (const FileError failure("make the folder", out, error.value()); failure.is_wrong_path())
    throw InputError(failure);
  return std::filesystem::absolute(out, error);
}

Exit watch_command(const Arguments& arguments) {
  using Kill = watch::Options::Kill;
  // A file that cannot be written under `ulimit -f` must not end us.
  set_own_disposition(SIGXFSZ, SIG_IGN);
  if (arguments.has("kill") && arguments.has("kill-ranks"))
    throw InputError("give --kill or --kill-ranks, not both");
  // Other flags may well be the job's own, but the silence after this one would pass for a clean check.
  if (!arguments.has("check") && std::ranges::count(arguments.words, "--check") != 0)
    complain("--check is a part of the job's command, so nothing is checked; put it before --");
  watch::Options options{
      .command = arguments.words,
      .timeout = arguments.parsed("timeout", parse_timeout).value_or(std::chrono::minutes(1)),
      .kill = arguments.has("kill")         ? Kill::job
              : arguments.has("kill-ranks") ? Kill::ranks
                                            : Kill::nothing,
      .check = arguments.has("check"),
      .on_report = arguments.text("on-report"),
      .render = AnalysisFiles::render};
  for (const std::string& line : arguments.all("idle-at"))
    options.idle_at.push_back(recording::parse_source_line(line));
  // The files may lie in that folder.
  if (!arguments.text("out").empty()) options.out = arguments.parsed("out", make_out_folder).value();
  const bool lacks_folder = !options.out.empty() && !is_folder(options.out);
  const AnalysisFiles outputs(
      arguments, lacks_folder ? AnalysisFiles::Refuses::nothing : AnalysisFiles::Refuses::wrong_paths);
  if (outputs.owns_standard_output())
    throw InputError("standard output belongs to the job; give a file to write");
  for (const auto& [flag, path] : outputs.files()) options.files[flag] = path;
  if (const std::optional<int> status = watch::watch(options)) watch::exit_like(*status);
  return Exit::found_fault;
}

const Registration kWatch({"watch", kTakesCommand,
                           "Runs any program, and explains its NCCL hang as it happens.", watch_command_flags,
                           watch_command,
                           "watch --out recordings -- torchrun --nproc-per-node 8 train.py\n"
                           "watch --kill --html hang.html -- torchrun --nproc-per-node 8 train.py"});

}  // namespace
}  // namespace scn
