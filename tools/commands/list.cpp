#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/output_files.hpp"
#include "cli/selection.hpp"
#include "runtime/report/json.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

Flags list_command_flags() {
  return selection_flags() + Flags{{"json", "FILE", "Writes every case as JSON; - is standard output."}};
}

Json to_json(const Case& the_case) {
  Json entry{{"name", the_case.name()},
             {"scenario", the_case.scenario->name},
             {"variant", the_case.variant},
             {"expect", name_of(the_case.expect.verdict)},
             {"summary", the_case.scenario->summary()},
             {"min_ranks", the_case.min_ranks},
             {"max_ranks", the_case.max_ranks},
             {"tags", the_case.tags},
             {"parameters", the_case.bindings},
             {"sources", the_case.sources}};
  if (!the_case.sources.empty()) entry["source"] = the_case.sources.front();
  for (const auto& [version, verdict] : the_case.expect.since_nccl)
    entry["expect_since_nccl"][format_nccl_version(version)] = name_of(verdict);
  return entry;
}

/// A line for each variant, with all of its matrix. A terminal gets the summary above a scenario's lines. A
/// pipe gets it at the end of the first, so that every line starts with a name.
std::string format_list(const std::vector<Case>& cases) {
  std::vector<std::pair<const Case*, std::size_t>> rows;
  for (const Case& the_case : cases) {
    if (rows.empty() || rows.back().first->variant_name() != the_case.variant_name())
      rows.emplace_back(&the_case, 0);
    ++rows.back().second;
  }
  const auto label = [](const auto& row) {
    return printable(row.second == 1 ? row.first->name()
                                     : strformat("{} ({} cases)", row.first->variant_name(), row.second));
  };
  std::size_t width = 0;
  for (const auto& row : rows) width = std::max(width, label(row).size());
  std::string text;
  const bool terminal = isatty(STDOUT_FILENO) != 0;
  const Scenario* previous = nullptr;
  for (const auto& row : rows) {
    const Scenario* scenario = row.first->scenario.get();
    const std::string summary = std::exchange(previous, scenario) == scenario ? "" : scenario->summary();
    if (terminal && !summary.empty()) text += (text.empty() ? "" : "\n") + wrap(summary, 0);
    text += trim(strformat("{:{}}  {:9}  {}", label(row), width, name_of(row.first->expect.verdict),
                           join(row.first->tags, " ")));
    text += terminal || summary.empty() ? "\n" : "  # " + summary + '\n';
  }
  return text + strformat("\n{}. `show NAME` explains one.\n", counted(cases.size(), "case"));
}

Exit list_command(const Arguments& arguments) {
  const OutputFiles files(arguments);
  const std::vector<Case> cases = found_cases(arguments);
  if (!files.owns_standard_output()) print(format_list(cases));
  files.write([&](std::string_view /*flag*/) {
    Json document = json_document("list");
    for (const Case& the_case : cases) document["scenarios"].push_back(to_json(the_case));
    return dump_json(document);
  });
  return Exit::ok;
}

const Registration kList(
    {"list", "[NAME|GLOB|FILE|WORD...]",
     "Lists the scenarios. A word or an issue number searches their stories and sources.", list_command_flags,
     list_command,
     "list --tag quick\n"
     "list pageable"});

}  // namespace
}  // namespace scn
