#include "runtime/report/console.hpp"

#include <algorithm>

#include "runtime/report/measures.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/node_verdict.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

constexpr std::size_t kFewRanks = 8;

std::string painted(std::string_view text, Status status, bool colour) {
  constexpr std::array kCodes{"32", "1;31", "33", "2"};
  return colour ? strformat("\033[{}m{}\033[0m", kCodes.at(static_cast<std::size_t>(status)), text)
                : std::string(text);
}

std::string describe_gpus(const Stack& stack) {
  std::map<std::string, int> counts;
  for (const Gpu& gpu : stack.gpus) ++counts[gpu.name];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(strformat("{} x {}", count, name));
  return join(parts, ", ");
}

std::string describe_stack(const Stack& stack) {
  if (stack.backend == BackendKind::sim) {
    return strformat("sim backend: {} simulated on the CPU. This says nothing about a real driver or NCCL.",
                     counted(stack.gpus.size(), "GPU"));
  }
  const BackendTraits& backend = traits_of(stack.backend);
  return strformat("{}{} ({}), {}{} {}, {}", backend.library,
                   stack.nccl_version == 0 ? "" : ' ' + format_nccl_version(stack.nccl_version),
                   stack.nccl_path, stack.driver.empty() ? "" : "driver " + stack.driver + ", ",
                   backend.runtime, stack.cuda_driver, describe_gpus(stack));
}

std::string describe_hosts(const Report& report) {
  constexpr std::size_t kMost = 8;
  std::map<std::string, std::vector<int>> ranks_by_host;
  for (int rank = 0; rank < std::ssize(report.rank_process); ++rank) {
    const int process = report.rank_process[rank];
    ranks_by_host[(process == 0 ? report.stack : report.other_stacks.at(process - 1)).host].push_back(rank);
  }
  std::vector<std::string> parts;
  for (const auto& [host, ranks] : ranks_by_host) {
    if (parts.size() < kMost) parts.push_back(strformat("{} ({})", host, name_ranks(ranks)));
  }
  if (ranks_by_host.size() > kMost) parts.push_back(strformat("and {} more", ranks_by_host.size() - kMost));
  return strformat("{} processes on {}", report.other_stacks.size() + 1, join(parts, ", "));
}

std::string format_time(double seconds) {
  return seconds < 1e-3 ? strformat("{:.1f} us", seconds * 1e6)
         : seconds < 1  ? strformat("{:.2f} ms", seconds * 1e3)
                        : strformat("{:.2f} s", seconds);
}

std::string remark(const Result& result) {
  std::vector<std::string> parts;
  const bool plain_pass = result.status == Status::pass && result.outcome == Outcome::completed;
  if (result.status != Status::skip && (result.reason.empty() || count_runs(result) > 1)) {
    if (!plain_pass || count_runs(result) > 1) parts.push_back(describe_runs(result));
    if (!plain_pass && result.status == Status::pass) parts.emplace_back("as predicted");
  }
  if (!result.reason.empty()) parts.push_back(result.reason);
  if (result.hang && !result.hang->diagnosis.culprits.empty()) {
    parts.push_back("culprit: " + name_ranks(result.hang->diagnosis.culprits));
  } else if (result.hang && !result.hang->diagnosis.suspects.empty()) {
    parts.push_back("suspect: " + name_ranks(result.hang->diagnosis.suspects));
  }
  if (result.intermittent) parts.emplace_back("intermittent");
  return join(parts, ", ");
}

std::string format_hang(const Result& result, bool colour) {
  const Hang& hang = *result.hang;
  const bool in_steps = hang.phase == Phase::steps || hang.phase == Phase::drain;
  const std::string heading =
      wrap(strformat("HANG  {}   {}, no progress for {:.1f} s{} ({})", printable(result.name),
                     counted(result.ranks, "rank"), hang.quiet_seconds,
                     in_steps ? "" : strformat(" in {}", name_of(hang.phase)),
                     hang.early_verdict ? "early verdict: a certain deadlock" : "timed out"),
           0, output_width(), 6);
  return strformat("\n{}{}\n{}", painted("HANG", result.status, colour), heading.substr(4),
                   format_diagnosis(hang.diagnosis));
}

std::string format_fault(const Fault& fault) {
  std::string text = "  ";
  if (fault.rank >= 0) text += strformat("rank {}  ", fault.rank);
  text += fault.line == 0 ? strformat("in {}", name_of(fault.phase))
                          : strformat("line {}  {}", fault.line, fault.text);
  text += ": " + fault.message;
  if (const auto& element = fault.element) {
    text += strformat(": element {} is {}, not {} ({} wrong)", element->index, element->actual,
                      element->expected, element->wrong);
  }
  return printable(text) + '\n';
}

std::string format_log(std::string_view log) {
  constexpr std::size_t kLines = 8;
  if (trim(log).empty()) return {};
  const auto lines = split(trim(log), '\n');
  std::string text = "  The worker's last output:\n";
  for (std::size_t i = lines.size() - std::min(lines.size(), kLines); i < lines.size(); ++i) {
    text += strformat("    {}\n", printable(lines[i]));
  }
  return text;
}

std::string format_timing(const Timing& timing, bool detailed) {
  std::string text = strformat("  {}: {}", printable(timing.name), format_time(median(samples_of(timing))));
  if (timing.bytes != 0) {
    text += strformat(" for {}, bus bandwidth {:.2f} GB/s", format_bytes(timing.bytes),
                      bus_bandwidth(timing) / 1e9);
  }
  std::vector<std::string> by_rank;
  for (const double seconds : timing.rank_gpu_seconds) by_rank.push_back(format_time(seconds));
  if (detailed && by_rank.size() <= kFewRanks) text += "; on the GPU, by rank: " + join(by_rank, ", ");
  return text + '\n';
}

std::string format_triage(const Triage& triage) {
  std::string text = "Platform triage: a plain all-reduce fails.\n";
  for (const TriageAttempt& attempt : triage.attempts)
    text += strformat("  {:22}{}\n", attempt.change, name_of(attempt.outcome));
  return text + wrap(triage.conclusion, 2) + '\n';
}

/// The triage, the verified pairs, the failed cases and why the run stopped. The verdict sums these up.
std::string format_recap(const Report& report, bool colour) {
  constexpr std::size_t kMostNamed = 20;
  std::string text = report.triage ? format_triage(*report.triage) : "";
  if (report.verified_gpu_pairs != 0)
    text += strformat("Data was verified in both directions on {}.\n",
                      counted(report.verified_gpu_pairs, "GPU pair"));
  const bool only_case = report.results.size() == 1 && report.unlisted.empty();
  std::size_t named = 0;
  for (const Result& result : report.results) {
    if (result.status != Status::fail || only_case || named++ >= kMostNamed) continue;
    text += strformat("{} {}: {}\n", painted("FAIL", Status::fail, colour), printable(result.name),
                      printable(remark(result)));
  }
  if (!report.stopped_because.empty())
    text += strformat("{}: {}.\n", report.partial ? "Stopped early" : "Warning",
                      printable(report.stopped_because));
  return text;
}

std::string format_verdict(const NodeVerdict& verdict, bool colour) {
  constexpr std::size_t kIndent = 15;
  constexpr std::array kPaints{Status::pass, Status::fail, Status::observed};
  std::string text = painted("Verdict:", kPaints.at(static_cast<std::size_t>(verdict.state)), colour) +
                     wrap(printable("Verdict: " + verdict.headline), 0, output_width(), 2).substr(8);
  const auto add = [&](std::string_view title, const std::vector<std::string>& sentences) {
    if (sentences.empty()) return;
    const std::string block = wrap(printable(join(sentences, "\n")), kIndent, output_width(), 2);
    text += strformat("  {:{}}{}", title, kIndent - 2, block.substr(std::min(kIndent, block.size())));
  };
  add("Found", verdict.findings);
  add("Covered", verdict.covered);
  add("Not covered", verdict.not_covered);
  add("Next", verdict.next);
  return text;
}

}  // namespace

std::string format_header(const Report& report) {
  if (report.partial && report.stack.gpus.empty()) return "The run could not start.\n";
  std::string text = describe_stack(report.stack) + '\n' + untested_line(report.stack.backend);
  if (!report.other_stacks.empty()) text += describe_hosts(report) + '\n';
  text += strformat("{}, layout {}{}\n", counted(report.ranks, "rank"), name_of(report.layout),
                    report.shares_gpus ? ", sharing GPUs" : "");
  std::vector<std::string> settings;
  for (const auto& [name, value] : report.settings_made) settings.push_back(name + '=' + value);
  if (!settings.empty()) text += "Settings made: " + join(settings, " ") + '\n';
  if (report.skew_seed)
    text +=
        strformat("The ranks of untimed cases start a little apart, by --skew-seed {}\n", *report.skew_seed);
  for (const std::string& warning : report.warnings) text += strformat("Warning: {}.\n", warning);
  return printable(text);
}

std::string format_result(const Result& result, bool detailed, bool colour) {
  const std::string status =
      painted(strformat("{:8}", uppercase(name_of(result.status))), result.status, colour);
  std::string line = strformat("{} {:52} {:5.2f} s  {}", status, printable(result.name), result.seconds,
                               printable(remark(result)));
  line.erase(line.find_last_not_of(' ') + 1);
  std::string details;
  if (result.status == Status::fail || (detailed && result.status != Status::skip)) {
    if (result.hang) details += format_hang(result, colour);
    for (const Fault& fault : result.faults) details += format_fault(fault);
    if (result.skew_seed && result.outcome != Outcome::completed)
      details += strformat("  To start the ranks as in this run, add --skew-seed {}\n", *result.skew_seed);
    if (result.status == Status::fail) details += format_log(result.log);
    if (result.hang) details += '\n';
  }
  for (const Timing& timing : result.timings) {
    if (detailed || result.timings.size() <= 2) details += format_timing(timing, detailed);
  }
  return line + '\n' + details;
}

std::string format_summary(const Report& report, SummaryStyle style) {
  const bool colour = style.colour;
  std::string text = style.brief ? "" : format_recap(report, colour);
  if (count_status(report, Status::observed) != 0) text += wrap(kObservedNote, 0);
  if (style.verdict) text += format_verdict(verdict_on(report), colour);
  constexpr std::array kWords{"passed", "failed", "observed", "skipped"};
  std::vector<std::string> counts;
  for (const Status status : {Status::pass, Status::fail, Status::observed, Status::skip}) {
    const std::size_t count = count_status(report, status);
    counts.push_back(painted(strformat("{} {}", count, kWords.at(static_cast<std::size_t>(status))), status,
                             colour && count != 0));
  }
  return text + strformat("{} in {:.1f} s{}\n", join(counts, ", "), report.seconds,
                          is_sim(report) ? " (on sim, not a GPU)" : "");
}

}  // namespace scn
