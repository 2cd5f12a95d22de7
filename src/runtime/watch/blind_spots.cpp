#include "runtime/watch/blind_spots.hpp"

#include "runtime/watch/processes.hpp"
#include "runtime/watch/recorder_folder.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

constexpr std::string_view kNccl = "libnccl.";

std::string preloads_of(int pid) {
  const std::string environment = read_process_file(pid, "environ").value_or("");
  for (const std::string_view variable : split(environment, '\0')) {
    if (variable.starts_with("LD_PRELOAD=")) return std::string(variable);
  }
  return {};
}

/// Empty if nothing is wrong.
std::string_view find_fault(std::string_view maps, const std::string& preloads) {
  const std::size_t recorder = preloads.find(kPreloadedLink);
  if (contains(maps, kPreloadedFile)) {
    return preloads.find(kNccl) < recorder && recorder != std::string::npos
               ? "its LD_PRELOAD names NCCL before the recorder; put NCCL last there, or set it before "
                 "`watch`"
               : "";
  }
  return recorder == std::string::npos
             ? "it was started without the recorder in LD_PRELOAD; add to that variable, or set it before "
               "`watch`"
             : "it did not load the recorder, as happens in a container or without glibc";
}

}  // namespace

NcclUsers find_nccl_users(const std::vector<int>& processes) {
  NcclUsers users;
  for (const int pid : processes) {
    MemoryMap map(pid);
    if (!contains(map.text(), kNccl)) continue;
    const std::string_view fault = find_fault(map.text(), preloads_of(pid));
    if (!map.is_current()) continue;
    users.in_sight |= fault.empty();
    if (!fault.empty() && users.blind_spot.empty())
      users.blind_spot = strformat("the NCCL calls of process {} may not be seen, because {}", pid, fault);
  }
  return users;
}

}  // namespace scn::watch
