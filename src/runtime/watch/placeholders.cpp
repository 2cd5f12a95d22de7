#include "runtime/watch/placeholders.hpp"

#include "runtime/watch/python_symbols.hpp"
#include "runtime/watch/recorder_folder.hpp"
#include "scenarios/support/host.hpp"

namespace scn::watch {
namespace {

/// A rank and its job's size.
using Number = std::pair<int, int>;

std::optional<Number> number_of(int pid) {
  const std::string environment = '\0' + read_process_file(pid, "environ").value_or("");
  const auto value_of = [&](const char* name) {
    const std::string start = strformat("{}{}=", '\0', name);
    const std::size_t found = environment.find(start);
    return found == std::string::npos
               ? -1
               : static_cast<int>(std::strtol(&environment[found + start.size()], nullptr, 10));
  };
  for (const auto& [rank, size] : recording::kRankVariables) {
    if (value_of(rank) >= 0 && value_of(size) >= 0) return Number(value_of(rank), value_of(size));
  }
  return std::nullopt;
}

/// The process must have the preloaded library, or its calls would go unseen. If it has recorder.so too but
/// no file, its recorder has failed.
bool may_be_rank(int pid) {
  MemoryMap map(pid);
  return contains(map.text(), kPreloadedFile) && !contains(map.text(), "/recorder.so") &&
         (contains(map.text(), "libnccl.") || find_python(pid)) && map.is_current();
}

bool is_in_meeting(int pid) {
  return std::ranges::any_of(look_at_children({pid}), &recording::Sighting::Thread::is_in_meeting);
}

}  // namespace

void add_placeholders(const Node& node, const std::vector<int>& processes) {
  std::set<Number> recorded;
  std::set<Number> held;  // by a placeholder
  std::set<int> followed;
  for (const auto& [name, file] : node.running()) {
    const recording::Header& header = file.header();
    (header.is_placeholder != 0 ? held : recorded).emplace(header.launcher_rank, header.launcher_size);
    followed.insert(header.pid);
  }
  std::optional<ProcessTree> tree;
  // A rank's wrappers and helpers have its variables too. A parent comes before its children, and is taken
  // for the rank unless one of them is found in a meeting.
  for (const int pid : processes) {
    const std::optional<Number> number = followed.contains(pid) ? std::nullopt : number_of(pid);
    if (!number || number->second < 2 || recorded.contains(*number)) continue;
    if ((held.contains(*number) && !is_in_meeting(pid)) || !may_be_rank(pid)) continue;
    if (!tree) tree.emplace();
    // torchrun under srun has a number too.
    const auto is_other_rank = [&](int child) { return number_of(child).value_or(*number) != *number; };
    if (std::ranges::any_of(tree->descendants_of(pid), is_other_rank)) continue;
    held.insert(*number);
    Recording placeholder{.header = {.magic = recording::kMagic,
                                     .pid = pid,
                                     .started = recording::wall_time(),
                                     .launcher_rank = number->first,
                                     .launcher_size = number->second,
                                     .is_placeholder = 1}};
    host_name().copy(placeholder.header.host.data(), placeholder.header.host.size() - 1);
    replace_file(
        node.live_folder() / strformat("{}-{}{}", pid, placeholder.header.started, recording::kExtension),
        serialise(placeholder));
  }
}

}  // namespace scn::watch
