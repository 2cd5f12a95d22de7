#include "cli/model_flags.hpp"

#include "cli/selection.hpp"
#include "scenarios/program/limits.hpp"

namespace scn {

Flags model_flags() {
  return {{"ranks", "N", "How many ranks, within each scenario's range. 4 by default."},
          {"layout", "LAYOUT", "threads (default), processes or single-thread."},
          {"shared-gpu", "", "Assumes that all ranks share one GPU."}};
}

CheckedCase check_case(const Case& the_case, const Arguments& arguments, bool any_fix) {
  const auto ranks = static_cast<int>(arguments.integer("ranks", kDefaultRanks, 1, limits::kRanks));
  const Layout layout = arguments.choice<Layout>("layout", "layout").value_or(Layout::threads);
  const Deployment deployment = deployment_of(the_case, ranks, layout, arguments.has("shared-gpu"));
  CheckedCase checked{expand(the_case, ranks), deployment.layout, {}};
  checked.prediction = check(checked.program, deployment,
                             {the_case.expect.verdict, any_fix || the_case.has_own_fix ? the_case.fix : ""});
  warn_about(checked.program);
  return checked;
}

}  // namespace scn
