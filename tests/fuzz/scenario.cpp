// Parses, expands, checks, prints and exports a scenario.
#include <algorithm>

#include "fuzz_target.hpp"
#include "scenarios/export/export.hpp"
#include "scenarios/language/print.hpp"
#include "scenarios/shrink/shrink.hpp"
#include "scenarios/support/encoding.hpp"

namespace {

using namespace scn;

bool same_call(const Step& a, const Step& b) {
  return a.op == b.op && a.count == b.count && a.type == b.type && a.peer == b.peer && a.input == b.input &&
         a.launched_by == b.launched_by;
}

void require_round_trip(const Program& program, Verdict expect) {
  const std::string text = print_scenario(program, {.expect = expect});
  try {
    const Program again = expand(case_from_text("printed", text), program.ranks());
    for (int rank = 0; rank < program.ranks(); ++rank) {
      if (!std::ranges::equal(program.steps_of(rank), again.steps_of(rank), same_call))
        throw InputError("steps differ");
    }
  } catch (const InputError& error) {
    throw std::logic_error(strformat("the printed scenario does not read back: {}\n{}", error.what(), text));
  }
}

}  // namespace

void fuzz(std::string_view bytes) {
  // Large programs are legal, but slow under sanitizers, and take no further paths.
  constexpr std::size_t kMostSteps = 2000;
  const std::vector<Case> cases =
      cases_of(parse_scenario("input", "input.scn", decode_text(bytes, "input.scn")));
  const Case& the_case = cases.at(bytes.size() % cases.size());
  const Program program = expand(the_case, 3);
  if (written_steps(program) + program.steps.size() > kMostSteps) return;
  const Prediction prediction = check(program, {.layout = the_case.layout.value_or(Layout::threads)});
  format_diagnosis(prediction.diagnosis);
  format_dot(prediction.diagnosis, "input");
  require_round_trip(program, the_case.expect.verdict == Verdict::ok && the_case.expect.since_nccl.empty()
                                  ? Verdict::ok
                                  : Verdict::undefined);
  export_program(the_case, program, Layout::threads);
}
