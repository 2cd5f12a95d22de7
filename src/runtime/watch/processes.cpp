#include "runtime/watch/processes.hpp"

#include <unistd.h>

#include <csignal>
#include <iterator>
#include <map>
#include <sstream>

#include "scenarios/support/files.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

enum StatusField : std::uint8_t {
  kState = 0,
  kParent = 1,
  kFlags = 6,
  kThreads = 17,
  kPendingSignals = 28,
  kExitCode = 49
};

/// The fields of the process's stat file that follow its name.
std::vector<std::string> status_fields_of(int pid) {
  const std::string line = read_process_file(pid, "stat").value_or("");
  std::istringstream after_name(line.substr(line.rfind(')') + 1));
  return {std::istream_iterator<std::string>(after_name), {}};
}

/// The same, but empty if the process has ended.
std::vector<std::string> status_of(int pid) {
  std::vector<std::string> fields = status_fields_of(pid);
  // The state is that of the main thread. The others may outlive it, as when one releases a CUDA context.
  const bool ended = fields.size() <= kThreads ||
                     ((fields[kState] == "Z" || fields[kState] == "X") && std::stoi(fields[kThreads]) <= 1);
  if (ended) fields.clear();
  return fields;
}

/// The last number of the line "NSpid: 4711 2" is the id in the process's own namespace.
bool knows_itself_as(int pid, int own_pid) {
  const std::string status = read_process_file(pid, "status").value_or("");
  const std::size_t line = status.find("\nNSpid:");
  return line != std::string::npos &&
         status.substr(line, status.find('\n', line + 1) - line).ends_with(strformat("\t{}", own_pid));
}

}  // namespace

void require_own_proc() {
  if (std::filesystem::read_symlink("/proc/self") != std::to_string(getpid()))
    throw std::runtime_error("/proc is that of another PID namespace");
}

std::optional<std::string> read_process_file(int pid, std::string_view name) try {
  constexpr std::size_t kMostBytes = 64U << 20U;
  return read_file(strformat("/proc/{}/{}", pid, name), kMostBytes);
} catch (const InputError&) {
  return std::nullopt;
}

MemoryMap::MemoryMap(int pid) : file_(strformat("/proc/{}/maps", pid)) { std::getline(file_, text_, '\0'); }

// The open file stays bound to the memory of the program that ran when it was opened.
bool MemoryMap::is_current() { return file_.seekg(0).peek() != EOF; }

ProcessState state_of(int pid) {
  const std::vector<std::string> status = status_of(pid);
  if (status.empty()) return ProcessState::ended;
  constexpr unsigned kExiting = 4;  // Linux's PF_EXITING
  if ((std::stoul(status[kFlags]) & kExiting) != 0) return ProcessState::ending;
  // SIGKILL wakes a suspended process, which then shows as running until it gets a core.
  constexpr unsigned kSignalled = 0x400;  // Linux's PF_SIGNALED
  const bool awaits_kill = (std::stoul(status.at(kPendingSignals)) & (1U << (SIGKILL - 1U))) != 0;
  if (awaits_kill || (std::stoul(status[kFlags]) & kSignalled) != 0) return ProcessState::killed;
  return status[kState] == "T" || status[kState] == "t" ? ProcessState::suspended : ProcessState::running;
}

int exit_status_of(int pid) {
  const std::vector<std::string> fields = status_fields_of(pid);
  return fields.size() > kExitCode ? std::stoi(fields[kExitCode]) : 0;
}

ProcessTree::ProcessTree() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto other = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (other == 0) continue;
    if (const auto status = status_of(other); !status.empty())
      children_.emplace(std::stoi(status[kParent]), other);
  }
}

std::vector<int> ProcessTree::descendants_of(int pid) const {
  std::vector<int> found{pid};
  // Ids that were used again during the scan could form a ring.
  for (std::size_t next = 0; next < found.size() && next <= children_.size(); ++next) {
    for (auto [child, end] = children_.equal_range(found[next]); child != end; ++child)
      found.push_back(child->second);
  }
  return {found.begin() + 1, found.end()};
}

std::optional<int> find_writer(const std::filesystem::path& recording, int own_pid) {
  const std::string name = recording.filename();
  if (own_pid != getpid() && contains(MemoryMap(own_pid).text(), name)) return own_pid;
  for (const int pid : descendants_of(getpid())) {
    if (!knows_itself_as(pid, own_pid)) continue;
    // A process shows no memory map after a change of its privileges, or once its main thread has ended.
    if (const MemoryMap map(pid); map.text().empty() || contains(map.text(), name)) return pid;
  }
  return std::nullopt;
}

}  // namespace scn::watch
