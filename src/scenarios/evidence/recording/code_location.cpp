#include "scenarios/evidence/recording/code_location.hpp"

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>

#include "scenarios/evidence/calls/site_table.hpp"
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
  constexpr std::array kPrefixes{"libcuda",   "libc.so", "libc-",   "libpthread", "libstdc++",
                                 "libpython", "python",  "_ctypes", "libffi"};
  return std::ranges::any_of(
      kPrefixes, [name = file_name(module)](const char* prefix) { return name.starts_with(prefix); });
}

/// The CUDA runtime may be linked into the job's own file, and its headers have inline functions.
bool is_of_cuda(const Frame& frame) {
  return frame.function.starts_with("cuda") || contains(frame.function, "cudart") ||
         contains(frame.file, "/include/");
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

void add_native_frames(const Module& module, std::vector<std::uint64_t> addresses,
                       const Symbolizer& symbolizer, CallStack& stack) {
  // A return address belongs to the line after the call.
  for (std::uint64_t& address : addresses) address -= 1 + module.base;
  std::vector<CallStack> found = symbolizer ? symbolizer(module, addresses) : std::vector<CallStack>();
  found.resize(addresses.size());
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    if (found[index].empty()) stack.push_back({strformat("{}+{:#x}", file_name(module), addresses[index])});
    for (const Frame& frame : found[index]) {
      if (!is_of_cuda(frame)) stack.push_back({short_name(frame.function), frame.file, frame.line});
    }
  }
}

}  // namespace

std::vector<StoredFrame> frames_of(const Recording& recording, std::uint16_t stack) {
  std::vector<StoredFrame> frames;
  for (std::size_t link = stack; link < recording.links.size(); link = recording.links[link].caller)
    frames.push_back(recording.frames[recording.links[link].frame]);
  return frames;
}

std::vector<StoredFrame> frames_of(const Recording& recording, const Record& call, const Thread* thread) {
  std::vector<StoredFrame> frames = frames_of(recording, call.stack);
  if (!frames.empty()) return frames;
  for (const std::uint64_t address :
       until_zero(thread != nullptr ? thread->frames : std::span<const std::uint64_t>(&call.caller, 1)))
    frames.push_back({address});
  return frames;
}

CallStack to_stack(const Recording& recording, std::span<const StoredFrame> frames,
                   const Symbolizer& symbolizer) {
  CallStack stack;
  for (auto frame = frames.begin(); frame != frames.end();) {
    if (frame->address == 0) {
      stack.push_back({std::string(recording.text_at(frame->function)),
                       std::string(recording.text_at(frame->file)), frame->line});
      ++frame;
      continue;
    }
    const Module* const module = module_at(recording, frame->address);
    std::vector<std::uint64_t> addresses;
    for (; frame != frames.end() && frame->address != 0 && module_at(recording, frame->address) == module;
         ++frame)
      addresses.push_back(frame->address);
    if (module != nullptr && !is_runtime(*module))
      add_native_frames(*module, std::move(addresses), symbolizer, stack);
  }
  return stack;
}

std::uint64_t hash_of(const Recording& recording, std::span<const StoredFrame> frames) {
  std::uint64_t hash = 0;
  for (const StoredFrame& frame : frames) {
    if (frame.address == 0) {
      hash = evidence::hash_with_frame(hash, recording.text_at(frame.function), recording.text_at(frame.file),
                                       frame.line);
    } else if (const Module* const module = module_at(recording, frame.address)) {
      hash = evidence::hash_with_frame(hash + frame.address - module->base, "", file_name(*module), 0);
    } else {
      hash = mixed(hash + frame.address);
    }
  }
  return hash;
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
