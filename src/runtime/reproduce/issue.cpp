#include "runtime/report/stack_facts.hpp"
#include "runtime/reproduce/folder.hpp"

namespace scn {
namespace {

/// A block that no text can close early.
std::string fenced(std::string_view text) {
  std::string fence = "```";
  while (text.find(fence) != std::string_view::npos) fence += '`';
  while (text.ends_with('\n')) text.remove_suffix(1);
  return strformat("{0}text\n{1}\n{0}\n\n", fence, printable(text));
}

/// The first line of the logs that has `marker`; empty if none has.
std::string logged_line(const Files& files, std::string_view marker) {
  for (const auto& [path, text] : files) {
    const std::size_t at = path.starts_with(kLogFolder) ? text.find(marker) : std::string::npos;
    if (at != std::string::npos) return text.substr(at, text.find('\n', at) - at);
  }
  return {};
}

std::string_view impact_of(Outcome outcome) {
  if (outcome == Outcome::hang) return "Application hang";
  return outcome == Outcome::wrong_data ? "Data corruption" : "Application crash";
}

std::string before_filing(const Reproduction& reproduction) {
  const Prediction& prediction = reproduction.finding->minimal.prediction;
  std::string text;
  if (is_sim(reproduction.header))
    text = "> **These runs were on the CPU simulator, not on NCCL.** Repeat them on GPUs before filing.\n\n";
  if (prediction.diagnosis.cause == Cause::sharing) {
    text +=
        "> **The ranks shared a GPU, and that alone can cause this.** Try separate GPUs before filing.\n\n";
  } else if (prediction.verdict != Verdict::ok) {
    text += strformat(
        "> **The documented rules predict this (`{}`),** so the calls are the likely cause rather than NCCL. "
        "Try the fix in the diagnosis before filing.\n\n",
        name_of(prediction.verdict));
  }
  return text;
}

std::string logs(const Reproduction& reproduction, const Files& files) {
  std::vector<std::string> names;
  for (const auto& [path, content] : files) {
    if (path.starts_with(kLogFolder)) names.push_back(path);
  }
  const bool sim = is_sim(reproduction.header);
  std::string text = !names.empty() ? "Attached, from `NCCL_DEBUG=INFO` and `NCCL_TOPO_DUMP_FILE`:\n\n" +
                                          fenced(join(names, "\n"))
                     : sim ? "None: the simulator writes no NCCL logs.\n\n"
                           : "None: no run with logging on showed the fault.\n\n";
  if (files.contains(std::string(kStacksFile))) {
    text += strformat("`{}` has what gdb saw of every thread during the hang, before any abort.\n\n",
                      kStacksFile);
  } else if (reproduction.finding->result.hang) {
    text += "There are no thread stacks: they take gdb, and a hang while logging is on.\n\n";
  }
  return text;
}

std::string steps(const Reproduction& reproduction, const Files& files) {
  const Reproduced& finding = *reproduction.finding;
  std::string text =
      "**Minimal steps.** One call to a line, as in `minimal.scn`:\n\n" + fenced(finding.minimal.text());
  text += files.contains("repro.cu") ? "`repro.cu` makes the same calls with only CUDA and NCCL: `nvcc -o "
                                       "repro repro.cu -lnccl && ./repro`. "
                                       "The results here are not from it but from "
                                     : "The results here are from ";
  text += strformat("`nccl-scenarios run minimal.scn --layout {}`.\n\n", name_of(finding.result.layout));
  if (finding.result.name != finding.minimal.the_case.name()) {
    text +=
        "**The fault did not show again** after the runs that counted it. The diagnosis is from one of "
        "those, "
        "so its line numbers are those of the scenario that was given, not of `minimal.scn`.\n\n";
  }
  std::string facts;
  for (const auto& [name, value] : stack_facts(reproduction.header))
    facts += strformat("{}: {}\n", name, value);
  text += "**Environment details.**\n\n" + fenced(facts);
  text +=
      strformat("**Intermittency.** Before shrinking (`original.scn`): {}.\n\n", reproduction.rate.words());
  std::string variations;
  for (const Variation& variation : finding.variations)
    variations += strformat("{:32}{}\n", variation.change, variation.tally.words());
  if (!variations.empty()) text += "The minimal steps with one thing changed:\n\n" + fenced(variations);
  return text +
         "**Previous success.** Not tried. <!-- Run it again with --nccl and an older library. -->\n\n";
}

std::string version(const Report& header, const Files& files) {
  const std::string logged = logged_line(files, "NCCL version ");
  if (!logged.empty()) return fenced(logged);
  return is_sim(header) ? "None: the simulator.\n\n"
                        : format_nccl_version(header.stack.nccl_version) + "\n\n";
}

std::string behaviour(const Files& files) {
  const std::string warning = logged_line(files, "NCCL WARN");
  return "**First error.** " +
         (warning.empty() ? "No `NCCL WARN` was logged.\n\n" : "\n\n" + fenced(warning)) +
         "**Expected vs. actual.** Every rank should complete with the right data. Instead:\n\n" +
         fenced(files.at("diagnosis.txt"));
}

}  // namespace

std::string format_issue(const Reproduction& reproduction, const Files& files) {
  const Reproduced& finding = *reproduction.finding;
  const std::string_view impact = impact_of(*finding.result.outcome);
  const auto section = [](std::string_view heading, std::string_view body) {
    return strformat("### {}\n\n{}\n\n", heading, trim(body));
  };
  return strformat("# [Issue]: {} with {}\n\n", impact,
                   counted(finding.minimal.program.steps.size(), "rank")) +
         before_filing(reproduction) + section("How is this issue impacting you?", impact) +
         section("Share Your Debug Logs", logs(reproduction, files)) +
         section("Steps to Reproduce the Issue", steps(reproduction, files)) +
         section("NCCL Version", version(reproduction.header, files)) +
         section("Your platform details",
                 fenced(files.at("system.txt")) + "**Scalability.** One node. " + finding.shrinking) +
         section("Error Message & Behavior", behaviour(files));
}

}  // namespace scn
