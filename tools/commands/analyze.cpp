#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/output_files.hpp"
#include "runtime/report/json.hpp"
#include "scenarios/evidence/emit.hpp"
#include "scenarios/evidence/evidence.hpp"
#include "scenarios/evidence/summary.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

using evidence::Analysis;

Flags flags() {
  return {
      {"json", "FILE", "Writes the verdict, culprits, evidence and coverage as JSON; - is standard output."},
      {"emit", "FILE.scn", "Writes a small scenario with the same fault, for run and reproduce."},
      {"dot", "FILE", "Writes the wait-for graph for Graphviz."}};
}

std::string to_json(const Analysis& analysis) {
  Json document = json_document("analyze");
  document["verdict"] = name_of(analysis.verdict);
  add_diagnosis(document, analysis.diagnosis);
  document["suspects"] = analysis.suspects;
  document["evidence"] = Json::array();
  for (const evidence::Citation& citation : analysis.citations) {
    document["evidence"].push_back({{"rank", citation.rank},
                                    {"process", citation.process},
                                    {"call", citation.call},
                                    {"place", citation.place},
                                    {"last", citation.last}});
  }
  const evidence::Coverage& coverage = analysis.coverage;
  document["coverage"] = {{"kind", name_of(coverage.kind)},
                          {"files", coverage.files},
                          {"calls", coverage.calls},
                          {"ranks_seen", coverage.seen},
                          {"ranks_missing", coverage.missing},
                          {"ranks_cut", coverage.cut},
                          {"ranks_wrapped", coverage.wrapped},
                          {"not_understood", coverage.not_understood},
                          {"grouping_guessed", coverage.grouping_guessed},
                          {"skipped", coverage.skipped},
                          {"notes", coverage.notes}};
  document["advice"] = analysis.advice;
  return dump_json(document);
}

Analysis analyze_paths(std::vector<std::string> paths) {
  if (paths.empty() && isatty(STDIN_FILENO) != 0)
    throw InputError("analyze needs a file, a folder or standard input");
  if (paths.empty()) paths.emplace_back("-");
  evidence::Evidence files;
  for (const std::string& path : paths) files.add_path(path);
  return analyze(std::move(files).jobs());
}

Exit run(const Arguments& arguments) {
  const OutputFiles json(arguments);
  int to_standard_output = json.owns_standard_output() ? 1 : 0;
  for (const char* flag : {"emit", "dot"}) {
    if (arguments.has(flag)) require_writable(arguments.text(flag));
    to_standard_output += arguments.text(flag) == "-" ? 1 : 0;
  }
  if (to_standard_output > 1)
    throw InputError("only one of --json, --emit and --dot can go to standard output");

  const Analysis analysis = analyze_paths(arguments.words);
  json.write([&](std::string_view) { return to_json(analysis); });
  if (arguments.has("dot"))
    write_file(arguments.text("dot"), format_dot(analysis.diagnosis, std::string(name_of(analysis.verdict))));
  if (to_standard_output == 0) print(format_analysis(analysis));
  if (arguments.has("emit")) write_file(arguments.text("emit"), emit_scenario(analysis));
  return analysis.diagnosis.culprits.empty() ? Exit::ok : Exit::found_fault;
}

const Registration kAnalyze({"analyze", "PATH...",
                             "Finds the culprit in a job's NCCL logs or PyTorch flight-recorder dumps.",
                             flags, run});

}  // namespace
}  // namespace scn
