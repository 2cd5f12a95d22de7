#include "runtime/supervisor/platform/collectives.hpp"

#include <set>

#include "runtime/backend/traits.hpp"

namespace scn {

std::vector<std::string> collectives_of(BackendKind backend, int version, int ranks) {
  std::vector<std::string> calls;
  for (const Operation& call : operations()) {
    const std::string name(call.name);
    const int few = std::min(ranks, 2);
    if (is_transfer(call.op) &&
        traits_of(backend).lacks(expand(collectives_case({name}, few), few), version).empty())
      calls.push_back(name);
  }
  return calls;
}

Case collectives_case(const std::vector<std::string>& calls, int ranks) {
  constexpr int kMostRoots = 64;
  std::string text = "ranks 1..\nrank all:\n  warm_up\n";
  for (const std::string& name : calls) {
    const Op op = find_operation(name)->op;
    if (is_p2p(op)) {
      text += "  group_start\n  send to=next count=1001\n  recv from=prev count=1001\n  group_end\n";
    } else if (has_root(op)) {
      text += strformat("  for root in {}\n    {} count=1001 root=$root\n  end\n",
                        ranks <= kMostRoots ? "all" : "0,last", name);
    } else {
      text += strformat("  {} count=1001\n", name);
    }
  }
  return case_from_text("platform/collectives", text + "  stream_sync\n");
}

std::string describe_wrong_data(const Result& failure, const Report& report) {
  std::set<std::string> calls;
  std::set<std::string> gpus;
  for (const Fault& fault : failure.faults) {
    if (!fault.element) continue;
    calls.insert(fault.text.substr(0, fault.text.find(' ')));
    gpus.insert(strformat("GPU {}{}", failure.devices.at(fault.rank),
                          report.other_stacks.empty() ? "" : " of " + fault.host));
  }
  // Wrong data that reaches several GPUs may have come from any.
  return strformat("wrong data from {}{}", join(calls, ", "), gpus.size() == 1 ? " on " + *gpus.begin() : "");
}

}  // namespace scn
