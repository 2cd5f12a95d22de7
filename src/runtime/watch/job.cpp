#include "runtime/watch/job.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <thread>

#include "runtime/process/spawn.hpp"
#include "scenarios/evidence/recording/format.hpp"
#include "scenarios/support/embedded_file.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
std::span<const EmbeddedFile> recorder_files();
}

namespace scn::watch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::atomic<int> job_pid = 0;
std::atomic<int> job_status = SIGABRT;  ///< the job's, once it has ended
std::atomic<int> last_signal = 0;

void pass_on(int number, siginfo_t* sender, void* /*context*/) {
  const int saved = errno;
  last_signal = number;
  // The terminal sends its keys' signals to the whole process group, so the job has those already.
  const bool from_keyboard = sender->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
  if (!from_keyboard && job_pid != 0) kill(job_pid, number);
  errno = saved;
}

/// A signal that is ignored, as under nohup, stays so for the job too.
void pass_on_signals() {
  struct sigaction action {};
  action.sa_sigaction = pass_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    struct sigaction current {};
    if (sigaction(number, nullptr, &current) == 0 && current.sa_handler != SIG_IGN)
      sigaction(number, &action, nullptr);
  }
  (void)std::signal(SIGCHLD, SIG_DFL);
}

/// A launcher would take our crash for the job's, and end the job on every node.
void outlast_crash(int /*number*/) {
  constexpr std::string_view kNews =
      "nccl-scenarios: watch has crashed, and reports no more; the job goes on\n";
  std::ignore = write(STDERR_FILENO, kNews.data(), kNews.size());
  int status = job_status;
  if (job_pid != 0) TEMP_FAILURE_RETRY(waitpid(job_pid, &status, 0));
  exit_like(status);
}

/// The recorder as a file in memory. A folder might forbid running code.
Descriptor unpack_recorder() {
  Descriptor file(checked(memfd_create("nccl-scenarios-recorder", MFD_CLOEXEC), "memfd_create"));
  for (std::string_view rest = recorder_files().front().content; !rest.empty();)
    rest.remove_prefix(checked(static_cast<int>(write(file.number(), rest.data(), rest.size())), "write"));
  return file;
}

enum StatusField : std::uint8_t { kState = 0, kParent = 1, kFlags = 6, kThreads = 17 };

/// The fields of the process's stat file that follow its name. Empty if it has ended.
std::vector<std::string> status_of(int pid) {
  std::string line;
  std::getline(std::ifstream(strformat("/proc/{}/stat", pid)), line, '\0');
  std::istringstream after_name(line.substr(line.rfind(')') + 1));
  std::vector<std::string> fields(std::istream_iterator<std::string>(after_name), {});
  // The state is that of the main thread. The others may outlive it, as when one releases a CUDA context.
  const bool ended = fields.size() <= kThreads ||
                     ((fields[kState] == "Z" || fields[kState] == "X") && std::stoi(fields[kThreads]) <= 1);
  if (ended) fields.clear();
  return fields;
}

std::vector<int> descendants() {
  std::multimap<int, int> children;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
    const auto pid = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (const auto status = status_of(pid); !status.empty())
      children.emplace(std::stoi(status[kParent]), pid);
  }
  std::vector<int> found{getpid()};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  return {found.begin() + 1, found.end()};
}

}  // namespace

Job::Job(const std::vector<std::string>& command, const std::string& recordings, bool killable) try {
  Environment variables;
  if (!recordings.empty()) {
    library_ = unpack_recorder();
    // A launcher may pass the variable to another node, where a path in /proc would be a stranger's file.
    const std::string link = recordings + "/recorder.so";
    fs::create_symlink(fs::canonical("/proc/self") / "fd" / std::to_string(library_.number()), link);
    // A sanitizer's runtime must stay the first library.
    const std::string earlier = own_environment()["LD_PRELOAD"];
    variables["LD_PRELOAD"] = earlier.empty() ? link : earlier + ':' + link;
    variables[recording::kFolderVariable] = recordings;
  }
  // A process whose parent has ended then becomes our child, so that kill() still finds it.
  if (killable) prctl(PR_SET_CHILD_SUBREAPER, 1);
  pass_on_signals();
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    (void)std::signal(number, outlast_crash);
  pid_ = spawn(command.front(), command, {}, variables, ChildKind::users_command);
  const int early = last_signal;
  job_pid = pid_;
  if (early != 0) ::kill(pid_, early);
  // A recording that cannot be written is no reason to die either.
  (void)std::signal(SIGXFSZ, SIG_IGN);
} catch (const std::system_error& error) {
  throw InputError(error.what());
}

std::optional<int> Job::wait(Duration time) {
  std::this_thread::sleep_for(time);
  int status = 0;
  for (int ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended != pid_) continue;
    job_status = status;
    job_pid = 0;
    return status;
  }
  return std::nullopt;
}

bool Job::take_signal() { return last_signal.exchange(0) != 0; }

void Job::kill() {
  for (const int pid : descendants()) ::kill(pid, SIGTERM);
  // A process that is stuck in the driver outlasts even SIGKILL, so the wait is bounded.
  for (Duration waited{}; waited < 15s; waited += 50ms) {
    wait(50ms);
    const std::vector<int> left = descendants();
    if (left.empty()) break;
    if (waited < 5s) continue;
    for (const int pid : left) ::kill(pid, SIGKILL);
  }
  wait({});
}

void exit_like(int status) {
  if (WIFSIGNALED(status)) {
    // A core file of ours could replace the job's.
    prctl(PR_SET_DUMPABLE, 0);
    (void)std::signal(WTERMSIG(status), SIG_DFL);
    (void)std::raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

ProcessState state_of(int pid) {
  const std::vector<std::string> status = status_of(pid);
  if (status.empty()) return ProcessState::ended;
  constexpr unsigned kExiting = 4;  // Linux's PF_EXITING
  if ((std::stoul(status[kFlags]) & kExiting) != 0) return ProcessState::ending;
  return status[kState] == "T" || status[kState] == "t" ? ProcessState::suspended : ProcessState::running;
}

}  // namespace scn::watch
