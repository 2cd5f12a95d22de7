// The build runs this to write the man page, bash completion and generated docs into the current folder.
#include <cstdio>

#include "manual/manual.hpp"
#include "manual/scenario_pages.hpp"
#include "scenarios/support/files.hpp"

int main() try {
  std::vector<scn::Command> shown = scn::commands();
  std::erase_if(shown, [](const scn::Command& command) { return command.summary.empty(); });
  scn::write_file("nccl-scenarios.1", scn::man_page(shown));
  scn::write_file("nccl-scenarios.bash", scn::bash_completion(shown));
  scn::write_file("commands.md", scn::markdown_page(shown));
  scn::write_file("catalogue.md", scn::catalogue_page());
  scn::write_file("steps.md", scn::steps_page());
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
