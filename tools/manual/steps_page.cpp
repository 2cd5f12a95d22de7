#include "manual/scenario_pages.hpp"
#include "scenarios/program/operations.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

constexpr auto kSections = std::to_array<std::pair<Family, std::string_view>>({
    {Family::collective, "Collectives"},
    {Family::p2p, "Send and receive"},
    {Family::one_sided, "One-sided calls"},
    {Family::nccl_host, "Groups and communicators"},
    {Family::gpu_work, "CUDA work on a stream"},
    {Family::cuda_host, "Other CUDA calls"},
    {Family::host, "Host"},
});

std::string code(std::string_view text) { return text.empty() ? "" : strformat("`{}`", text); }

std::string_view placeholder(Subject subject) {
  switch (subject) {
    case Subject::none: return "";
    case Subject::comm: return " [COMM]";
    case Subject::new_comm: return " NAME";
    case Subject::event: return " EVENT";
    case Subject::flag: return " FLAG";
    case Subject::graph: return " GRAPH";
    case Subject::lock: return " LOCK";
    case Subject::timer: return " TIMER";
    case Subject::thread: return " THREAD";
    case Subject::duration: return " TIME";
  }
  return "";
}

template <class Enum>
std::vector<Enum> all_values() {
  std::vector<Enum> values(enum_names(Enum{}).size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}

std::string step_row(const Operation& entry) {
  std::vector<std::string> options;
  for (const Option option : all_values<Option>()) {
    if (entry.takes(option)) options.push_back(code(name_of(option)));
  }
  const std::string since =
      entry.since_nccl == 0 ? "" : strformat(" Needs NCCL {}.", format_nccl_version(entry.since_nccl));
  return strformat("| `{}{}` | {} | {}{} | {} |\n", entry.name, placeholder(entry.subject), code(entry.api),
                   entry.help, since, join(options, " "));
}

}  // namespace

std::string steps_page() {
  std::string text = R"(# Steps

<!-- Generated from the table of operations: cmake --build build --target update-scenario-pages -->

A step is one line of a [scenario](scenarios.md): an operation, a name or time if it takes one, and any options
as `name=value`. Events, flags, graphs and timers need no declaration, and each rank has its own.
Locks need none either, and each process has its own.
)";
  for (const auto& [family, title] : kSections) {
    text += strformat("\n## {}\n\n| Step | Call | Meaning | Options |\n|---|---|---|---|\n", title);
    for (const Operation& entry : operations()) {
      if (entry.family == family && is_in_language(entry.op)) text += step_row(entry);
    }
  }
  text += "\n## Options\n\n| Option | Meaning |\n|---|---|\n";
  for (const Option option : all_values<Option>()) {
    text += strformat("| `{}` | {} |\n", name_of(option), option_help(option));
  }
  return text + strformat("\nThe data types are `{}`.\n", join(enum_names(DataType{}), "`, `"));
}

}  // namespace scn
