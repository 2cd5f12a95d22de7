#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/output_files.hpp"
#include "runtime/report/json.hpp"
#include "scenarios/evidence/evidence.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn {
namespace {

using evidence::JobDiagnosis;

Flags analyze_command_flags() {
  return {
      {"json", "FILE", "Writes the verdict, culprits, evidence and coverage as JSON; - is standard output."},
      {"emit", "FILE.scn", "Writes a small scenario with the same fault, for run and reproduce."},
      {"dot", "FILE", "Writes the wait-for graph for Graphviz."}};
}

std::string to_json(const JobDiagnosis& analysis) {
  Json document = json_document("analyze");
  document["verdict"] = name_of(analysis.verdict);
  add_diagnosis(document, analysis.diagnosis);
  if (!analysis.caveat.empty())
    document["explanation"] = analysis.diagnosis.explanation + '\n' + analysis.caveat;
  document["suspects"] = analysis.suspects;
  document["evidence"] = Json::array();
  for (const evidence::Citation& citation : analysis.citations) {
    document["evidence"].push_back({{"rank", citation.rank},
                                    {"process", citation.process},
                                    {"call", citation.call},
                                    {"place", citation.place},
                                    {"last", citation.last}});
  }
  const evidence::Trace& trace = *analysis.trace;
  const evidence::Coverage& coverage = trace.coverage;
  document["coverage"] = {{"kind", trace.kind().name},
                          {"files", coverage.files},
                          {"calls", coverage.calls},
                          {"ranks_seen", trace.ranks_where(&evidence::RankFacts::seen)},
                          {"ranks_missing", trace.missing_ranks()},
                          {"ranks_cut", trace.cut_ranks()},
                          {"ranks_wrapped", coverage.wrapped},
                          {"not_understood", coverage.not_understood},
                          {"grouping_guessed", coverage.grouping_guessed},
                          {"skipped", coverage.skipped},
                          {"notes", analysis.notes}};
  document["advice"] = analysis.advice;
  return dump_json(document);
}

JobDiagnosis analyze_paths(std::vector<std::string> paths) {
  if (paths.empty() && isatty(STDIN_FILENO) != 0)
    throw InputError("analyze needs a file, a folder or standard input");
  if (paths.empty()) paths.emplace_back("-");
  evidence::Evidence files;
  for (const std::string& path : paths) files.add_path(path);
  return analyze(std::move(files).traces());
}

/// `analyze --json logs/*` would otherwise replace the first log.
void protect_evidence(const OutputFiles& outputs) {
  for (const auto& [flag, path] : outputs.files()) {
    if (path != "-" && evidence::holds_evidence(path))
      throw InputError(strformat("--{}: {} is a log or a dump; give another file to write", flag, path));
  }
}

Exit analyze_command(const Arguments& arguments) {
  const OutputFiles outputs(arguments, {"json", "dot", "emit"});
  protect_evidence(outputs);
  const JobDiagnosis analysis = analyze_paths(arguments.words);
  if (!outputs.owns_standard_output()) print(format_analysis(analysis));
  outputs.write([&](std::string_view flag) {
    if (flag == "dot") return format_dot(analysis.diagnosis, std::string(name_of(analysis.verdict)));
    return flag == "emit" ? emit_scenario(analysis) : to_json(analysis);
  });
  return analysis.diagnosis.culprits.empty() ? Exit::ok : Exit::found_fault;
}

const Registration kAnalyze({"analyze", "PATH...",
                             "Finds the culprit in a job's NCCL logs or PyTorch flight-recorder dumps.",
                             analyze_command_flags, analyze_command});

}  // namespace
}  // namespace scn
