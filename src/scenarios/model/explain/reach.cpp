#include "scenarios/model/explain/explain.hpp"

#include <algorithm>

#include "scenarios/model/waits/collective_waits.hpp"

namespace scn {

std::vector<Finding> reached_findings(const Analysis& analysis,
                                      const std::function<bool(const Finding&)>& wanted,
                                      const std::function<bool(Node)>& reached) {
  const auto made = [&](Call call) {
    const bool launched_later = analysis.launch(call) != kNoNode;
    return reached(analysis.graph.entered(launched_later ? analysis.launcher(call) : call));
  };
  const auto happens = [&](const Finding& finding) {
    if (!is_mismatch(finding.rule)) return reached(analysis.graph.entered(finding.calls[0]));
    // These lie in how the calls are issued, so any two of the calls show them.
    const bool same_arguments = finding.rule == Rule::different_grouping ||
                                finding.rule == Rule::crossed_peer_queue ||
                                finding.rule == Rule::facing_connections;
    const auto first = std::ranges::find_if(finding.calls, made);
    return first != finding.calls.end() && std::any_of(first + 1, finding.calls.end(), [&](Call call) {
             return made(call) && (same_arguments || difference(analysis.step(call), analysis.step(*first)));
           });
  };
  std::vector<Finding> found;
  for (const Finding& finding : analysis.findings) {
    if (wanted(finding) && happens(finding)) found.push_back(finding);
  }
  std::ranges::stable_sort(found, {}, [](const Finding& finding) { return finding.calls[0].step; });
  if (found.empty()) return found;
  const Rule rule = found[0].rule;
  // Whichever refusal a run meets first is the predicted one.
  std::erase_if(found, [&](const Finding& finding) { return finding.rule != rule && !is_refusal(rule); });
  return found;
}

}  // namespace scn
