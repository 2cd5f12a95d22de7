#include <algorithm>
#include <charconv>
#include <filesystem>

#include "cli/output_files.hpp"
#include "runtime/report/compare/formats.hpp"
#include "runtime/report/html.hpp"
#include "runtime/report/json_read.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

Flags compare_command_flags() {
  return {
      {"threshold", "PERCENT",
       "The least extra time that counts as a slowdown. By default 10%; 50% where ranks share a GPU, and "
       "300% on sim."},
      {"ignore-missing", "", "Does not count cases and timers that the new report lacks as regressions."},
      {"fleet", "", "Gives a line per node even for one node. This is the default for several, or a folder."},
      {"all", "", "Does not cut long lists, and also lists the nodes that match the baseline."},
      {"json", "FILE", "Writes the comparison as JSON; - is standard output."},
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

std::vector<std::string> reports_in(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (lowercase(entry.path().extension().string()) == ".json") files.push_back(entry.path());
  }
  if (files.empty())
    throw InputError(strformat("{}: {}", folder, error ? error.message() : "no .json file in it"));
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<std::string> node_files(const std::vector<std::string>& words) {
  std::vector<std::string> files;
  for (const std::string& word : std::span(words).subspan(1)) {
    for (const std::string& file : is_folder(word) ? reports_in(word) : std::vector{word})
      files.push_back(file);
  }
  return files;
}

/// `compare base.json --json nodes/*.json` would otherwise replace the first node's report.
void protect_reports(const OutputFiles& outputs) {
  for (const auto& [flag, path] : outputs.files()) {
    std::error_code ignored;
    if (path == "-" || !fs::is_regular_file(path, ignored)) continue;
    try {
      read_report(path);
    } catch (const InputError&) {
      continue;
    }
    throw InputError(strformat("--{}: {} is the report of a run; give another file to write", flag, path));
  }
}

void write_all(const auto& findings, const Arguments& arguments, const OutputFiles& outputs) {
  outputs.write([&](std::string_view flag) {
    return flag == "html" ? html_page(format_json(findings), format_text(findings, true))
                          : format_json(findings);
  });
  if (!outputs.owns_standard_output()) print(format_text(findings, arguments.has("all")));
}

Exit compare_command(const Arguments& arguments) {
  const std::vector<std::string>& words = arguments.words;
  if (words.size() < 2) throw InputError("compare takes OLD.json NEW.json, or a baseline and many reports");
  const CompareOptions options{.old_file = words[0],
                               .new_file = words[1],
                               .threshold = arguments.parsed("threshold", parse_threshold),
                               .ignore_missing = arguments.has("ignore-missing")};
  const OutputFiles outputs(arguments);
  protect_reports(outputs);
  const Report baseline = read_report(words[0]);
  if (words.size() == 2 && !arguments.has("fleet") && !is_folder(words[1])) {
    const Comparison comparison = compare_reports(baseline, read_report(words[1]), options);
    write_all(comparison, arguments, outputs);
    return comparison.regressions() == 0 ? Exit::ok : Exit::found_fault;
  }
  const Fleet fleet = compare_fleet(baseline, node_files(words), options);
  write_all(fleet, arguments, outputs);
  if (const std::size_t refused = fleet.count(NodeState::refused); refused != 0) {
    throw InputError(strformat("{} could not be compared; the first: {}", counted(refused, "report"),
                               fleet.nodes.front().summary));
  }
  return fleet.count(NodeState::regressed) == 0 ? Exit::ok : Exit::found_fault;
}

const Registration kCompare(
    {"compare", "OLD.json NEW.json...",
     "Says what changed between two reports, or which of many nodes differ from a baseline.",
     compare_command_flags, compare_command});

}  // namespace
}  // namespace scn
