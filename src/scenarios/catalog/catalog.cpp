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

}  // namespace scn
