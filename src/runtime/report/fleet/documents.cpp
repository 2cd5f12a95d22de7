#include <nlohmann/json.hpp>

#include "runtime/report/compare/formats.hpp"
#include "runtime/report/compare/text_parts.hpp"
#include "runtime/report/fleet/fleet.hpp"
#include "runtime/report/fleet/host_list.hpp"
#include "runtime/report/stack_facts.hpp"
#include "runtime/report/verdict/node_verdict.hpp"

// The files that a fleet is written as.
namespace scn {
namespace {

std::string drain_line(const std::string& node, const std::string& reason) {
  return strformat("{}\t{}\n", node, one_line(reason));
}

}  // namespace

std::string format_json(const Fleet& fleet) {
  Json document = json_document("fleet");
  document["backend"] = name_of(fleet.backend);
  document["conclusion"] = conclusion(fleet);
  document["baseline"] = fleet.baseline ? encode_label(*fleet.baseline) : Json();
  document["left_out"] = fleet.left_out;
  document["notes"] = fleet.notes;
  Json& nodes = document["nodes"] = Json::array();
  for (const FleetNode& node : fleet.nodes) {
    Json object = encode_label(node.comparison.after);
    object["state"] = name_of(node.state);
    object["bad"] = node.bad;
    object["summary"] = describe_node(node, node.slowdown);
    add_findings(object, node.comparison);
    nodes.push_back(std::move(object));
  }
  return dump_json(document);
}

std::string format_junit(const Fleet& fleet) {
  JunitSuite suite{.sim = fleet.backend == BackendKind::sim, .output = format_text(fleet, true)};
  const std::map<std::string, int> reports_of = fleet.reports_by_name();
  for (const FleetNode& node : fleet.nodes) {
    using Kind = JunitCase::Kind;
    const std::string summary = describe_node(node, node.slowdown);
    const bool name_tells = !node.name.empty() && reports_of.at(node.name) == 1;
    suite.cases.push_back({.group = "fleet",
                           .name = name_tells ? node.name : node.comparison.after.file,
                           .kind = node.state < NodeState::refused    ? Kind::failure
                                   : node.state == NodeState::refused ? Kind::error
                                                                      : Kind::passed,
                           .type = std::string(name_of(node.state)),
                           .message = summary,
                           .details = summary});
  }
  return format_junit(suite);
}

std::string format_drain_list(const Fleet& fleet) {
  std::map<std::string, std::vector<std::string>> reasons;
  for (const FleetNode& node : fleet.nodes) {
    if (node.bad && !node.name.empty()) reasons[node.name].push_back(describe_node(node, node.slowdown));
  }
  std::string text;
  for (const auto& [host, all] : reasons) text += drain_line(host, join(all, " | "));
  return text;
}

std::string format_drain_list(const Report& report) {
  const NodeVerdict verdict = verdict_on(report);
  if (verdict.state != Health::failed || verdict.findings.empty() || hosts_of(report).size() > 1 ||
      !is_plain_host_name(report.stack.host))
    return {};
  const std::string reason =
      verdict.findings.front() + (report.triage ? " " + report.triage->conclusion : "");
  return drain_line(report.stack.host, reason);
}

}  // namespace scn
