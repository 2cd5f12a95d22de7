#include <algorithm>
#include <charconv>

#include "cli/output_files.hpp"
#include "runtime/report/compare/formats.hpp"
#include "runtime/report/fleet/fleet.hpp"
#include "runtime/report/fleet/host_list.hpp"
#include "runtime/report/json_read.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/host.hpp"

namespace scn {
namespace {

Flags compare_command_flags() {
  return {
      {"threshold", "PERCENT",
       "The least extra time that counts as a slowdown. By default 10%; 50% where ranks share a GPU, and "
       "300% on sim."},
      {"ignore-missing", "", "Does not count cases and timers that the new report lacks as regressions."},
      {"fleet", "", "Gives a line per node even for one node. This is the default for several, or a folder."},
      {"no-baseline", "",
       "Compares the nodes with each other. This is the default if the first path is a folder."},
      {"expect-nodes", "HOSTS", "A Slurm host list, such as gpu[001-064]. A host with no report is bad."},
      {"exclude", "GLOB|TAG", "Leaves these cases out, such as those with a known issue.", true},
      {"drain-list", "FILE", "Writes a line for each bad host: its name, a tab and the reason."},
      {"any-run", "",
       "Counts the reports of earlier runs too, which --expect-nodes and --drain-list leave out."},
      {"all", "", "Does not cut long lists, and also lists the nodes that match the baseline."},
      {"json", "FILE", "Writes the comparison as JSON; - is standard output."},
      {"junit", "FILE", "Writes the comparison as JUnit XML."},
      {"html", "FILE", "Writes the comparison as one self-contained page."}};
}

double parse_threshold(std::string_view text) {
  const bool has_sign = text.ends_with('%');
  const std::string_view digits = trim(text.substr(0, text.size() - (has_sign ? 1 : 0)));
  double percent = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), percent);
  if (error != std::errc() || end != digits.end() || !(percent >= 0 && percent <= 1e9)) {
    throw InputError(strformat("'{}' is not a percentage such as 10%", text));
  }
  if (!has_sign && percent > 0 && percent < 1) {
    throw InputError(strformat("'{}' is ambiguous; write {:g}% or {:g}%", text, percent * 100, percent));
  }
  return percent / 100;
}

void write_all(const auto& findings, const Arguments& arguments, const OutputFiles& outputs) {
  outputs.write([&](std::string_view flag) {
    if constexpr (requires { format_drain_list(findings); }) {
      if (flag == "drain-list") return format_drain_list(findings);
    }
    return format_findings(flag, findings);
  });
  if (!outputs.owns_standard_output()) print(format_text(findings, arguments.has("all")));
}

Exclusions exclusions_of(const Arguments& arguments) {
  std::vector<std::string> patterns = arguments.items("exclude");
  std::erase(patterns, "");
  return Exclusions(std::move(patterns));
}

Exit compare_two(const Arguments& arguments, const CompareOptions& options, const OutputFiles& outputs) {
  Exclusions exclusions = exclusions_of(arguments);
  const Report before = exclusions.applied_to(read_report(options.old_file));
  Comparison comparison =
      compare_reports(before, exclusions.applied_to(read_report(options.new_file)), options);
  std::ranges::copy(exclusions.notes(), std::back_inserter(comparison.notes));
  write_all(comparison, arguments, outputs);
  return comparison.regressions() == 0 ? Exit::ok : Exit::found_fault;
}

Exit compare_many(const Arguments& arguments, bool has_baseline, const CompareOptions& options,
                  const OutputFiles& outputs) {
  const bool expects_own_nodes =
      arguments.has("expect-nodes") && arguments.text("expect-nodes") == job_nodes();
  const FleetRun run{
      .expected_hosts =
          arguments.parsed("expect-nodes", expand_host_list).value_or(std::vector<std::string>()),
      .latest_only =
          !arguments.has("any-run") && (arguments.has("expect-nodes") || arguments.has("drain-list")),
      .job = expects_own_nodes ? job_id() : ""};
  Exclusions exclusions = exclusions_of(arguments);
  std::optional<Report> baseline;
  if (has_baseline) baseline = exclusions.applied_to(read_report(options.old_file));
  std::vector<std::string> output_paths;
  for (const OutputFiles::File& file : outputs.files()) output_paths.push_back(file.path);
  const auto paths = std::span(arguments.words).subspan(has_baseline ? 1 : 0);
  const FleetFiles files = find_reports(paths, output_paths);
  // A wrong path must not drain every node.
  if (files.reports.empty()) throw InputError(strformat("{}: no .json file in it", join(paths, ", ")));

  Fleet fleet = compare_fleet(baseline, files, run, exclusions, options);
  std::ranges::copy(exclusions.notes(), std::back_inserter(fleet.notes));
  write_all(fleet, arguments, outputs);
  const FleetNode& worst = fleet.nodes.front();
  if (worst.state < NodeState::refused) return Exit::found_fault;
  if (worst.state > NodeState::refused) return Exit::ok;
  throw InputError(strformat("{} could not be compared; the first: {}",
                             counted(fleet.count(NodeState::refused), "report"), worst.summary));
}

Exit compare_command(const Arguments& arguments) {
  // This comes first, so that no error leaves the hosts of an earlier check on the list.
  const OutputFiles drain_list(arguments, {"drain-list"}, OutputFiles::Refuses::nothing);
  drain_list.protect_reports();
  drain_list.empty_earlier();
  const std::vector<std::string>& words = arguments.words;
  const bool has_baseline = !words.empty() && !arguments.has("no-baseline") && !is_folder(words[0]);
  if (words.size() < (has_baseline ? 2 : 1))
    throw InputError(
        "compare takes OLD.json NEW.json, or a baseline and many reports, or a folder of reports");
  if (std::error_code ignored; has_baseline && words[0] != "-" && !std::filesystem::exists(words[0], ignored))
    throw InputError(
        strformat("cannot read {0}: No such file. To make a baseline, run this before the upgrade:\n"
                  "  nccl-scenarios run --json {0}",
                  words[0]));
  const CompareOptions options{.old_file = has_baseline ? words[0] : "the typical node",
                               .new_file = words.back(),
                               .threshold = arguments.parsed("threshold", parse_threshold),
                               .ignore_missing = arguments.has("ignore-missing")};
  const OutputFiles outputs(arguments, {"json", "junit", "html", "drain-list"});
  outputs.protect_reports();
  const bool asks_for_fleet =
      arguments.has("fleet") || arguments.has("expect-nodes") || arguments.has("drain-list");
  if (has_baseline && words.size() == 2 && !asks_for_fleet && !is_folder(words[1]))
    return compare_two(arguments, options, outputs);
  return compare_many(arguments, has_baseline, options, outputs);
}

const Registration kCompare({"compare", "[OLD.json] NEW.json|FOLDER...",
                             "Says what changed between two reports, or which nodes of a fleet are bad.",
                             compare_command_flags, compare_command,
                             "compare old.json new.json\n"
                             "compare reports/ --drain-list drain.txt"});

}  // namespace
}  // namespace scn
