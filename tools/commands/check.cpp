#include <nlohmann/json.hpp>

#include "cli/model_flags.hpp"
#include "cli/output_files.hpp"
#include "cli/selection.hpp"
#include "runtime/report/json.hpp"

namespace scn {
namespace {

Flags check_command_flags() {
  return model_flags() + selection_flags() +
         Flags{{"json", "FILE", "Writes the verdicts as JSON; - is standard output."},
               {"dot", "FILE", "Writes a wait-for graph for Graphviz for each case that is not ok."}};
}

/// The rules hold for every version, so they can only agree with one of a scenario's expectations.
bool is_expected(const Expectation& expect, Verdict verdict) {
  return verdict == expect.verdict ||
         std::ranges::any_of(expect.since_nccl, [&](auto entry) { return entry.second == verdict; });
}

Exit check_command(const Arguments& arguments) {
  constexpr std::size_t kFewCases = 8;
  const OutputFiles files(arguments);
  const bool quiet = files.owns_standard_output();
  const std::vector<Case> cases = named_cases(arguments);
  Json document = json_document("check");
  std::string dot;
  std::size_t surprises = 0;
  for (const Case& the_case : cases) {
    const CheckedCase checked = check_case(the_case, arguments);
    const auto& [verdict, diagnosis] = checked.prediction;
    const bool expected = is_expected(the_case.expect, verdict);
    surprises += expected ? 0 : 1;
    if (arguments.has("json")) {
      add_diagnosis(document["results"].emplace_back(Json{{"name", the_case.name()},
                                                          {"verdict", name_of(verdict)},
                                                          {"expect", name_of(the_case.expect.verdict)},
                                                          {"ranks", checked.program.ranks()},
                                                          {"layout", name_of(checked.layout)}}),
                    diagnosis);
    }
    if (arguments.has("dot") && (verdict != Verdict::ok || cases.size() == 1))
      dot += format_dot(diagnosis, the_case.name());
    if (quiet) continue;
    const bool stated = the_case.expect.verdict != Verdict::ok;
    print(strformat("{:9}  {}   {}{}\n", name_of(verdict), printable(the_case.name()),
                    counted(checked.program.steps.size(), "rank"),
                    !stated    ? ""
                    : expected ? ", as expected"
                               : strformat(", but it expects {}", name_of(the_case.expect.verdict))));
    if (verdict != Verdict::ok && (!expected || cases.size() <= kFewCases))
      print('\n' + format_diagnosis(diagnosis) + '\n');
  }
  if (!quiet && cases.size() > 1)
    print(strformat("{} checked, {} not as expected\n", counted(cases.size(), "case"), surprises));
  files.write([&](std::string_view flag) { return flag == "dot" ? dot : dump_json(document); });
  return surprises == 0 ? Exit::ok : Exit::found_fault;
}

const Registration kCheck(
    {"check", "[NAME|GLOB|FILE...]",
     "Predicts with no GPU what each scenario does. Exits 1 if a scenario expects otherwise.",
     check_command_flags, check_command,
     "check 'comms/*'\n"
     "check hang.scn"});

}  // namespace
}  // namespace scn
