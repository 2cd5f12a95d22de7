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

/// How much speaks for a process being a rank. Its wrappers and helpers have the same variables.
enum class Sign : std::uint8_t { none, runs_python, has_loaded_nccl, has_recording };

Sign sign_of(int pid) {
  const std::string maps = read_process_file(pid, "maps").value_or("");
  // Without the recorder's first library, its calls would go unseen. If it has the second and no file, the
  // recorder has failed.
  if (!contains(maps, kPreloadedFile) || contains(maps, "/recorder.so")) return Sign::none;
  return contains(maps, "libnccl.") ? Sign::has_loaded_nccl
         : find_python(pid)         ? Sign::runs_python
                                    : Sign::none;
}

}  // namespace

void add_placeholders(const Node& node, const std::vector<int>& processes) {
  std::map<Number, Sign> best;
  std::set<int> recorded;
  for (const auto& [name, file] : node.running()) {
    const recording::Header& header = file.header();
    Sign& sign = best[{header.launcher_rank, header.launcher_size}];
    sign = std::max(sign, header.is_placeholder != 0 ? sign_of(header.pid) : Sign::has_recording);
    recorded.insert(header.pid);
  }
  std::optional<ProcessTree> tree;
  // A parent comes before its children, which inherit its variables.
  for (const int pid : processes) {
    const std::optional<Number> number = recorded.contains(pid) ? std::nullopt : number_of(pid);
    if (!number || number->second < 2 || best[*number] >= Sign::has_loaded_nccl) continue;
    const Sign sign = sign_of(pid);
    if (sign <= best[*number]) continue;
    if (!tree) tree.emplace();
    // torchrun under srun has a number too.
    const auto is_other_rank = [&](int child) { return number_of(child).value_or(*number) != *number; };
    if (std::ranges::any_of(tree->descendants_of(pid), is_other_rank)) continue;
    best[*number] = sign;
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
