#include <cstdio>

#include "cli/run_flags.hpp"
#include "cli/selection.hpp"
#include "runtime/report/console.hpp"
#include "runtime/reproduce/folder.hpp"

namespace scn {
namespace {

constexpr int kDefaultRuns = 10;

Flags reproduce_command_flags() {
  Flags running = run_flags();
  std::erase_if(running, [](const Flag& flag) {
    return flag.name == "repeat" || flag.name == "require-gpus" || flag.name == "rank" ||
           flag.name == "world-size";
  });
  return Flags{{"out", "FOLDER", "A new or empty folder for the results. By default repro-NAME."},
               {"repeat", "N", "How many runs give the hang rate. 10 by default."},
               {"budget", "TIME", "About how long it may take in all. 3min by default."},
               {"no-shrink", "", "Keeps the scenario as it is."},
               {"no-switches", "", "Does not try other layouts and NCCL settings."},
               {"mask-hosts", "", "Masks this machine's name and every IP address, in every file."},
               {"mask", "NAME", "Masks another host name or word as well. Implies --mask-hosts.", true}} +
         running + selection_flags();
}

std::string default_folder(const Case& the_case) {
  std::string name = std::filesystem::path(the_case.scenario->name).stem().string();
  if (!the_case.variant.empty()) name += '-' + the_case.variant;
  std::string folder = "repro-" + name;
  std::error_code ignored;
  for (int number = 2; std::filesystem::exists(folder, ignored); ++number)
    folder = strformat("repro-{}-{}", name, number);
  return folder;
}

/// Progress is not worth losing the folder for, so a closed output is an error only once that is written.
void say(const std::string& line) {
  (void)std::puts(printable(line).c_str());
  (void)std::fflush(stdout);
}

Exit reproduce_command(const Arguments& arguments) {
  const Case the_case = selected_case(arguments);
  ReproduceOptions options{.run = run_options(arguments),
                           .shrink = !arguments.has("no-shrink"),
                           .switches = !arguments.has("no-switches"),
                           .say = say};
  if (!arguments.has("repeat")) options.run.repeat = kDefaultRuns;
  options.budget = arguments.parsed("budget", parse_duration).value_or(options.budget);
  const std::string path = arguments.text("out", default_folder(the_case));
  const OutputFolder folder(path);

  const Reproduction reproduction = reproduce(the_case, options);
  if (reproduction.finding) {
    const Files files = folder_files(reproduction);
    const bool masks = arguments.has("mask-hosts") || arguments.has("mask");
    std::vector<std::string> hosts = arguments.items("mask");
    hosts.push_back(reproduction.header.stack.host);
    folder.write(masks ? masked(files, hosts) : files);
    print(strformat("\n{}\n{}\n", printable(files.at("minimal.scn")), files.at("diagnosis.txt")));
    say(strformat("Wrote {}. Read issue.md there before you file it; nothing was uploaded.", path));
  }
  if (!reproduction.stopped_because.empty()) say("Stopped early: " + reproduction.stopped_because);
  if (reproduction.finding) return Exit::found_fault;
  if (reproduction.rate.runs.empty() || !reproduction.stopped_because.empty()) return Exit::nothing_ran;
  say("No fault showed, so nothing was written. Try a higher --repeat, other --ranks or another --layout.");
  return Exit::ok;
}

const Registration kReproduce({"reproduce", "NAME|FILE",
                               "Measures a hang's rate, shrinks it, and writes a report to file.",
                               reproduce_command_flags, reproduce_command,
                               "reproduce hang.scn --mask-hosts"});

}  // namespace
}  // namespace scn
