#include "runtime/reproduce/folder.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "runtime/report/console.hpp"
#include "runtime/report/formats.hpp"
#include "runtime/reproduce/mask.hpp"
#include "scenarios/export/export.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

std::string system_facts(const Report& header) {
  std::string text = format_header(header) + '\n';
  if (!header.stack.topology.empty())
    text += "Topology, a row per GPU:\n" + join(header.stack.topology, "\n") + "\n\n";
  return text + describe_platform();
}

constexpr std::string_view kWithheld = "WITHHELD";  // a scenario takes it as a value

/// Plugins take their settings from NCCL_* variables too, and the folder is meant to be published.
bool names_secret(std::string_view variable) {
  constexpr auto kSigns =
      std::to_array<std::string_view>({"TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_AUTH", "_KEY", "APIKEY"});
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return contains(variable, sign); });
}

/// A secret's value also stands in a scenario's `env` line, and wherever NCCL or a plugin has logged it.
void withhold_values(const Environment& variables, Files& files) {
  constexpr std::size_t kShortestSecret = 6;  // a shorter value, such as 1 or true, is a switch
  for (const auto& [name, value] : variables) {
    if (!names_secret(name) || value.size() < kShortestSecret) continue;
    for (auto& file : files) boost::replace_all(file.second, value, kWithheld);
  }
}

}  // namespace

Files folder_files(Reproduction reproduction) {
  const Environment inherited = reproduction.header.environment;
  for (auto& [name, value] : reproduction.header.environment) {
    if (names_secret(name)) value = kWithheld;
  }
  const Reproduced& finding = *reproduction.finding;
  const Specimen& minimal = finding.minimal;
  Files files = finding.evidence;
  files["original.scn"] = finding.original.text();
  files["minimal.scn"] = minimal.text();
  files["diagnosis.txt"] = format_result(finding.result, true);
  if (finding.result.hang)
    files["waits.dot"] = format_dot(finding.result.hang->diagnosis, finding.result.name);
  Report report = reproduction.header;
  report.ranks = finding.result.ranks;
  report.results = {finding.result};
  files["report.json"] = format_json(report);
  files["system.txt"] = system_facts(reproduction.header);
  try {
    if (finding.result.outcome == Outcome::wrong_data)
      throw InputError("an exported program does not check data");
    files["repro.cu"] = export_program(minimal.the_case, minimal.program, finding.result.layout);
  } catch (const InputError& refusal) {
    files["no-repro.txt"] = strformat("There is no stand-alone program: {}.\n", refusal.what());
  }
  files["issue.md"] = format_issue(reproduction, files);
  withhold_values(inherited, files);
  withhold_values(finding.original.program.environment, files);
  for (const auto& of_rank : finding.original.program.rank_environments)
    withhold_values(of_rank.second, files);
  return files;
}

Files masked(const Files& files, const std::vector<std::string>& hosts) {
  HostMask mask(hosts);
  Files result;
  for (const auto& [path, content] : files) {
    result[path.starts_with(kLogFolder) ? std::string(kLogFolder) + mask(path.substr(kLogFolder.size()))
                                        : path] = mask(content);
  }
  return result;
}

OutputFolder::OutputFolder(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  created_ = fs::create_directories(path_, error);
  if (error) throw InputError(strformat("cannot make the folder {}: {}", path_.string(), error.message()));
  if (!fs::is_empty(path_, error)) {
    throw InputError(strformat("{} already holds files; give --out a new or empty folder", path_.string()));
  }
  require_writable(path_ / "issue.md");
}

OutputFolder::~OutputFolder() {
  if (created_) rmdir(path_.c_str());  // fails, as it should, once there are files
}

void OutputFolder::write(const Files& files) const {
  for (const auto& [name, content] : files) {
    std::error_code reported_by_write;
    fs::create_directories((path_ / name).parent_path(), reported_by_write);
    write_file(path_ / name, content);
  }
}

}  // namespace scn
