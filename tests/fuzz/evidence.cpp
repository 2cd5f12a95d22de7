// Reads evidence of any kind, and analyses it. The seeds decide which.
#include "scenarios/evidence/evidence.hpp"

#include "fuzz_target.hpp"
#include "scenarios/evidence/memory_file.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

void fuzz(std::string_view bytes) {
  // A job has a file for each rank. `run` joins its seeds with the same mark.
  constexpr std::string_view kNextFile = "<next file>";
  scn::evidence::Evidence files;
  for (int rank = 0; !bytes.empty(); ++rank) {
    const std::string_view file = bytes.substr(0, bytes.find(kNextFile));
    add_bytes(files, scn::strformat("trace_{}", rank), file);
    bytes.remove_prefix(std::min(bytes.size(), file.size() + kNextFile.size()));
  }
  const auto analysis = scn::evidence::analyze(std::move(files).traces());
  format_analysis(analysis);
  emit_scenario(analysis);
}
