#include "runtime/report/stack_facts.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/backend/traits.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::vector<const Stack*> stacks_of(const Report& report) {
  std::vector<const Stack*> stacks{&report.stack};
  for (const Stack& stack : report.other_stacks) stacks.push_back(&stack);
  return stacks;
}

std::vector<const Gpu*> distinct_gpus(const Report& report) {
  std::vector<const Gpu*> gpus;
  std::set<std::pair<std::string, std::string>> seen_before;
  for (const Stack* stack : stacks_of(report)) {
    // Within a process each GPU counts: MIG instances share a bus id.
    for (const Gpu& gpu : stack->gpus) {
      if (!seen_before.contains({stack->host, gpu.bus_id})) gpus.push_back(&gpu);
    }
    for (const Gpu& gpu : stack->gpus) {
      if (!gpu.bus_id.empty()) seen_before.emplace(stack->host, gpu.bus_id);
    }
  }
  return gpus;
}

std::string describe_gpus(const Report& report) {
  std::map<std::string, int> models;
  for (const Gpu* gpu : distinct_gpus(report)) {
    // Whole GiB, since drivers reserve slightly different amounts.
    ++models[strformat("{} ({:.0f} GiB)", gpu->name, static_cast<double>(gpu->memory) / 0x1p30)];
  }
  std::vector<std::string> parts;
  parts.reserve(models.size());
  for (const auto& [model, count] : models) parts.push_back(strformat("{} x {}", count, model));
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string nccl_version_of(const Stack& stack) {
  return stack.nccl_version == 0 ? "" : format_nccl_version(stack.nccl_version);
}

}  // namespace

std::vector<Fact> stack_facts(const Report& report) {
  std::vector<Fact> facts;
  const auto add = [&](const char* name, std::string (*value_of)(const Stack&)) {
    std::set<std::string> values;
    for (const Stack* stack : stacks_of(report)) values.insert(value_of(*stack));
    values.erase("");
    if (!values.empty()) facts.emplace_back(name, join(values, ", "));
  };
  add("backend", [](const Stack& stack) { return std::string(name_of(stack.backend)); });
  add("host", [](const Stack& stack) { return stack.host; });
  add("nccl", nccl_version_of);
  add("nccl path", [](const Stack& stack) { return stack.nccl_path; });
  add("driver", [](const Stack& stack) { return stack.driver; });
  add("cuda driver", [](const Stack& stack) { return stack.cuda_driver; });
  add("cuda runtime", [](const Stack& stack) { return stack.cuda_runtime; });
  facts.emplace_back("gpus", describe_gpus(report));
  add("topology", [](const Stack& stack) { return join(stack.topology, " / "); });
  if (!report.transports.empty()) facts.emplace_back("transports", join(report.transports, ", "));
  if (!report.other_stacks.empty()) {
    facts.emplace_back("processes", std::to_string(report.other_stacks.size() + 1));
  }
  facts.emplace_back("ranks", std::to_string(report.ranks));
  facts.emplace_back("layout", name_of(report.layout));
  facts.emplace_back("ranks share gpus", report.shares_gpus ? "yes" : "no");
  if (!report.tool_version.empty()) facts.emplace_back("nccl-scenarios", report.tool_version);
  facts.insert(facts.end(), report.environment.begin(), report.environment.end());
  for (const auto& [name, value] : report.settings_made) {
    if (!report.environment.contains(name)) facts.emplace_back(name, value + " (set by the tool)");
  }
  return facts;
}

std::size_t count_gpus(const Report& report) { return distinct_gpus(report).size(); }

bool has_gpu_in_use(const Report& report) {
  return std::ranges::any_of(distinct_gpus(report), &Gpu::is_in_use);
}

bool was_given_fewer_gpus(const Report& report, std::size_t gpus) {
  const auto visible = report.environment.find("CUDA_VISIBLE_DEVICES");
  return visible != report.environment.end() && std::cmp_less(count_listed_gpus(visible->second), gpus);
}

std::set<std::string> hosts_of(const Report& report) {
  std::set<std::string> hosts;
  for (const Stack* stack : stacks_of(report)) hosts.insert(stack->host);
  return hosts;
}

std::set<std::string> gpu_models(const Report& report) {
  std::set<std::string> models;
  for (const Gpu* gpu : distinct_gpus(report)) models.insert(gpu->name);
  return models;
}

}  // namespace scn
