#include "runtime/report/junit_writer.hpp"

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

namespace scn {
namespace {

// pugixml escapes markup, but lets through bytes that XML forbids, so all text goes through printable().
void set(pugi::xml_node node, const char* attribute, std::string_view value) {
  node.append_attribute(attribute) = printable(value).c_str();
}

pugi::xml_node add_text(pugi::xml_node parent, const char* element, std::string_view text) {
  pugi::xml_node node = parent.append_child(element);
  if (!text.empty()) node.text() = printable(text).c_str();
  return node;
}

void add_case(pugi::xml_node suite, const std::string& suite_name, const JunitCase& entry) {
  constexpr std::array kElements{"system-out", "failure", "error", "skipped"};
  const pugi::xml_node node = suite.append_child("testcase");
  set(node, "classname", entry.group.empty() ? suite_name : suite_name + '.' + entry.group);
  set(node, "name", entry.name);
  set(node, "time", strformat("{:.3f}", entry.seconds));
  const bool passed = entry.kind == JunitCase::Kind::passed;
  if (!passed || !entry.details.empty()) {
    const pugi::xml_node body =
        add_text(node, kElements.at(static_cast<std::size_t>(entry.kind)), entry.details);
    if (!passed && !entry.type.empty()) set(body, "type", entry.type);
    if (!passed) set(body, "message", entry.message);
  }
  if (!entry.log.empty()) add_text(node, "system-err", entry.log);
}

}  // namespace

std::string format_junit(const JunitSuite& suite) {
  const std::string name = suite.sim ? "nccl-scenarios-sim" : "nccl-scenarios";
  pugi::xml_document document;
  pugi::xml_node outer = document.append_child("testsuites");
  pugi::xml_node inner = outer.append_child("testsuite");
  pugi::xml_node properties = inner.append_child("properties");
  for (const auto& [property_name, value] : suite.properties) {
    const pugi::xml_node property = properties.append_child("property");
    set(property, "name", property_name);
    set(property, "value", value);
  }
  for (const JunitCase& entry : suite.cases) add_case(inner, name, entry);
  add_text(inner, "system-out", suite.output);

  const auto count = [&](JunitCase::Kind kind) {
    return std::to_string(std::ranges::count(suite.cases, kind, &JunitCase::kind));
  };
  for (const pugi::xml_node node : {outer, inner}) {
    set(node, "name", name);
    set(node, "tests", std::to_string(suite.cases.size()));
    set(node, "failures", count(JunitCase::Kind::failure));
    set(node, "errors", count(JunitCase::Kind::error));
    set(node, "time", strformat("{:.3f}", suite.seconds));
  }
  set(inner, "skipped", count(JunitCase::Kind::skipped));
  if (!suite.started.empty()) set(inner, "timestamp", suite.started);
  if (!suite.host.empty()) set(inner, "hostname", suite.host);

  std::ostringstream text;
  document.save(text, "  ", pugi::format_default, pugi::encoding_utf8);
  return text.str();
}

}  // namespace scn
