#include "scenarios/catalog/catalog.hpp"

#include <algorithm>

#include "scenarios/support/embedded_file.hpp"

namespace scn {

std::span<const EmbeddedFile> catalog_files();

const std::vector<std::shared_ptr<const Scenario>>& catalog() {
  static const auto kScenarios = [] {
    std::vector<std::shared_ptr<const Scenario>> scenarios;
    for (const EmbeddedFile& file : catalog_files()) {
      const std::string path(file.path);
      scenarios.push_back(parse_scenario(path.substr(0, path.rfind('.')), path, std::string(file.content)));
    }
    std::ranges::sort(scenarios, [](const auto& a, const auto& b) { return a->name < b->name; });
    return scenarios;
  }();
  return kScenarios;
}

Case catalog_case(std::string_view name) {
  for (const auto& scenario : catalog()) {
    if (scenario->name != name.substr(0, name.find_first_of(":["))) continue;
    for (Case& candidate : cases_of(scenario)) {
      if (candidate.name() == name) return std::move(candidate);
    }
  }
  throw InputError(strformat("the catalogue has no case '{}'", name));
}

}  // namespace scn
