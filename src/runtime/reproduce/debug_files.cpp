#include "runtime/reproduce/debug_files.hpp"

#include <fstream>
#include <utility>

#include "runtime/process/temporary_folder.hpp"
#include "runtime/process/tool_output.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;
constexpr std::chrono::seconds kToolDeadline(30);

/// A size mismatch can make NCCL log one warning without end, so only the start is kept.
std::string start_of(const fs::path& path) {
  constexpr std::size_t kMostBytes = 2U << 20U;
  std::string text(kMostBytes, '\0');
  std::ifstream file(path, std::ios::binary);
  text.resize(static_cast<std::size_t>(file.read(text.data(), kMostBytes).gcount()));
  // A cut line could end in part of a host name, which masking would miss.
  return text.size() < kMostBytes ? text : text.substr(0, text.rfind('\n') + 1) + "[the rest is left out]\n";
}

}  // namespace

DebugFiles::DebugFiles() : folder_(make_private_folder()) {}

DebugFiles::~DebugFiles() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

Environment DebugFiles::environment() const {
  return {{"NCCL_DEBUG", "INFO"},
          {"NCCL_DEBUG_SUBSYS", "INIT,BOOTSTRAP,ENV,GRAPH,COLL,P2P,NET"},
          {"NCCL_DEBUG_FILE", folder_ / "ncclDebug.%h.%p"},
          {"NCCL_TOPO_DUMP_FILE", folder_ / "ncclSystem.txt"}};
}

Files DebugFiles::read_logs() const {
  Files logs;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_, ignored)) {
    std::string text = start_of(entry.path());
    if (!text.empty()) logs[std::string(kLogFolder) + entry.path().filename().string()] = std::move(text);
  }
  return logs;
}

void DebugFiles::saw_hang(const std::vector<int>& pids) {
  hung_ = true;
  at_hang_ = read_logs();
  for (const int pid : pids) {
    if (const auto stacks = gdb_output(pid, "thread apply all backtrace 40", kToolDeadline)) {
      at_hang_[std::string(kStacksFile)] += strformat("== worker process {}\n{}\n", pid, *stacks);
    }
  }
}

Files DebugFiles::take() { return std::exchange(hung_, false) ? std::move(at_hang_) : read_logs(); }

std::string describe_platform() {
  const std::vector<std::vector<std::string>> commands{
      {"uname", "-srm"}, {"nvidia-smi"}, {"nvidia-smi", "topo", "-m"}, {"ibstatus"}};
  std::string text;
  for (const auto& command : commands) {
    text += strformat("$ {}\n{}\n", join(command, " "),
                      tool_output(command, kToolDeadline).value_or("not installed\n"));
  }
  std::error_code ignored;
  const bool contained = fs::exists("/.dockerenv", ignored) || fs::exists("/run/.containerenv", ignored) ||
                         fs::exists("/.singularity.d", ignored);
  return text + (contained ? "This is a container.\n" : "No sign of a container.\n");
}

}  // namespace scn
