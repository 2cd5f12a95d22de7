#include "cli/model_flags.hpp"
#include "cli/selection.hpp"
#include "scenarios/language/print.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

Flags show_command_flags() {
  return model_flags() + selection_flags() +
         Flags{{"file", "", "Prints the scenario's file instead, to copy and change."}};
}

std::string format_heading(const Case& the_case) {
  const Scenario& scenario = *the_case.scenario;
  std::string text = printable(scenario.name) + "\n\n";
  if (!scenario.story.empty()) text += wrap(join(split(scenario.story, '\n'), " "), 2) + '\n';
  for (const std::string& source : the_case.sources) text += strformat("  Source: {}\n", source);
  for (const auto& [name, value] : scenario.parameters)
    text += printable(strformat("  Parameter: {}={}\n", name, the_case.bindings.at(name)));
  for (const auto& [name, values] : scenario.matrix)
    text += wrap(printable(strformat("Matrix: {} = {}", name, join(values, ", "))), 2);
  if (text.ends_with("\n\n")) text.pop_back();
  return text;
}

std::string format_conditions(const Case& the_case, const Program& program) {
  std::vector<std::string> conditions{counted(program.steps.size(), "rank")};
  if (the_case.layout) conditions.push_back(strformat("layout {}", name_of(*the_case.layout)));
  if (the_case.needs.shared_gpu) conditions.emplace_back("on a shared GPU");
  if (the_case.needs.separate_gpus) conditions.emplace_back("on separate GPUs");
  if (the_case.needs.nccl != 0)
    conditions.push_back(strformat("NCCL {} or later", format_nccl_version(the_case.needs.nccl)));
  for (const auto& [name, value] : the_case.environment)
    conditions.push_back(strformat("{}={}", name, value));
  return join(conditions, ", ");
}

std::string format_variant(const Case& the_case, const Arguments& arguments) {
  CheckedCase checked = check_case(the_case, arguments, true);
  auto& [verdict, diagnosis] = checked.prediction;
  std::string text = strformat("\n{}   {}\n\n{}\n  Verdict: {}", printable(the_case.name()),
                               format_conditions(the_case, checked.program),
                               format_side_by_side(checked.program), name_of(verdict));
  if (verdict != the_case.expect.verdict)
    text += strformat(" (it expects {})", name_of(the_case.expect.verdict));
  if (verdict == Verdict::ok) return text + ". The calls match, and no legal timing hangs.\n";
  if (diagnosis.see == the_case.scenario->name) diagnosis.see.clear();
  return text + "\n\n" + format_diagnosis(diagnosis) + strformat("  Rests on: {}\n", diagnosis.basis);
}

Exit show_command(const Arguments& arguments) {
  if (arguments.words.empty())
    throw InputError("show needs a scenario's name or file (--list shows the catalogue)");
  const Case* previous = nullptr;
  for (const Case& the_case : named_cases(arguments)) {
    const bool new_file = previous == nullptr || previous->scenario != the_case.scenario;
    if (arguments.has("file")) {
      if (new_file) print(printable(the_case.scenario->file->text()));
    } else if (new_file || previous->variant != the_case.variant) {
      if (new_file) print((previous == nullptr ? "" : "\n\n") + format_heading(the_case));
      print(format_variant(the_case, arguments));
    }
    previous = &the_case;
  }
  return Exit::ok;
}

const Registration kShow({"show", "NAME|FILE...",
                          "Explains a scenario: its story, its ranks side by side, its verdict and the fix.",
                          show_command_flags, show_command, "show p2p/one-to-many"});

}  // namespace
}  // namespace scn
