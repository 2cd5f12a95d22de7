#include "scenarios/export/export.hpp"

#include "cli/output_files.hpp"
#include "cli/selection.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

Flags export_command_flags() {
  return Flags{{"out", "FILE", "Where to write the program, such as repro.cu. Standard output by default."},
               {"ranks", "N", "How many ranks, within the scenario's range. 4 by default."},
               {"layout", "threads|processes",
                "A thread (default) or a process for each rank. Processes can share a GPU on any NCCL."}} +
         selection_flags();
}

Exit export_command(const Arguments& arguments) {
  const OutputFiles files(arguments, {"out"});
  const Case the_case = selected_case(arguments);
  const auto layout = arguments.choice<Layout>("layout", "layout");
  const Program program =
      expand(the_case, static_cast<int>(arguments.integer("ranks", kDefaultRanks, 1, limits::kRanks)));
  const std::string source =
      export_program(the_case, program, layout.value_or(the_case.layout.value_or(Layout::threads)));
  if (files.files().empty()) print(source);
  files.write([&](std::string_view /*flag*/) -> const std::string& { return source; });
  return Exit::ok;
}

const Registration kExport({"export", "NAME|FILE",
                            "Writes a scenario as a program that needs only CUDA and NCCL.",
                            export_command_flags, export_command, "export hang.scn --out repro.cu"});

}  // namespace
}  // namespace scn
