#include "scenarios/evidence/recording/code_location.hpp"

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>
#include <set>

#include "scenarios/support/text.hpp"

namespace scn::recording {
namespace {

const Module* module_at(const Recording& recording, std::uint64_t address) {
  const auto found = std::ranges::find_if(recording.modules, [&](const Module& module) {
    return module.start <= address && address < module.end;
  });
  return found == recording.modules.end() ? nullptr : &*found;
}

std::string file_name(const Module& module) {
  const std::string path = text_of(module.path);
  return path.substr(path.rfind('/') + 1);
}

/// A line in one of these tells nothing about the job.
bool is_runtime(const Module& module) {
  constexpr std::array kPrefixes{"libcuda",   "libc.so",   "libc-", "libpthread",
                                 "libstdc++", "libpython", "python"};
  return std::ranges::any_of(
      kPrefixes, [name = file_name(module)](const char* prefix) { return name.starts_with(prefix); });
}

/// The CUDA runtime may be linked into the job's own file, and its headers have inline functions.
bool is_of_cuda(const CodeLocation& place) {
  return place.function.starts_with("cuda") || place.function.find("cudart") != std::string::npos ||
         place.line.find("/include/") != std::string::npos;
}

std::span<const std::uint64_t> until_zero(std::span<const std::uint64_t> frames) {
  return {frames.begin(), std::ranges::find(frames, 0U)};
}

std::string without_parameters(std::string name) {
  boost::erase_all(name, "(anonymous namespace)::");
  // A lambda goes by the name of the function that it is in.
  name = name.substr(0, name.find("::{lambda"));
  if (name.ends_with(") const")) name.resize(name.rfind(' '));
  if (!name.ends_with(')')) return name;
  int depth = 0;
  do {
    depth += name.back() == ')' ? 1 : name.back() == '(' ? -1 : 0;
    name.pop_back();
  } while (depth > 0 && !name.empty());
  return name;
}

/// A function's qualified name alone. That of a template comes with its arguments and its result's type.
std::string short_name(const std::string& full) {
  std::string name = without_parameters(full);
  if (contains(name, "operator")) return name;  // its angle brackets need not come in pairs
  int depth = 0;
  std::erase_if(name, [&](char letter) {
    depth += letter == '<' ? 1 : letter == '>' ? -1 : 0;
    return depth > 0 || letter == '>';
  });
  return name.substr(name.rfind(' ') + 1);
}

}  // namespace

CodeLocation locate(const Recording& recording, std::span<const std::uint64_t> frames,
                    const Symbolizer& symbolizer) {
  CodeLocation best;
  std::string first_offset;
  std::set<const Module*> without_lines;  // a large library takes long to search
  for (const std::uint64_t address : until_zero(frames)) {
    const Module* const module = module_at(recording, address);
    if (module == nullptr || without_lines.contains(module) || is_runtime(*module)) continue;
    // A return address belongs to the line after the call.
    const std::uint64_t offset = address - 1 - module->base;
    if (first_offset.empty()) first_offset = strformat("{}+{:#x}", file_name(*module), offset);
    for (CodeLocation& place : symbolizer ? symbolizer(*module, offset) : std::vector<CodeLocation>()) {
      if (is_of_cuda(place)) continue;
      place.function = short_name(place.function);
      if (!place.line.empty()) return place;
      if (best.function.empty()) best = place;
      without_lines.insert(module);
    }
  }
  return best.function.empty() ? CodeLocation{first_offset} : best;
}

bool is_in_nccl(const Recording& recording, std::span<const std::uint64_t> frames) {
  return std::ranges::any_of(until_zero(frames), [&](std::uint64_t address) {
    const Module* const module = module_at(recording, address);
    return module != nullptr && file_name(*module).starts_with("libnccl.");
  });
}

std::string kernel_name(const Name& name) {
  return without_parameters(boost::core::demangle(text_of(name).c_str()));
}

}  // namespace scn::recording
