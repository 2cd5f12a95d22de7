#include "runtime/watch/job.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "runtime/process/signals.hpp"
#include "runtime/process/spawn.hpp"
#include "runtime/watch/processes.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Returns errno. As a shell does, execvp gives a script with no #! line to /bin/sh.
int become(std::vector<std::string> command) {
  restore_inherited_signals();
  execvp(command.front().c_str(), pointers_to(command).data());
  return errno;
}

[[noreturn]] void cannot_start(const std::vector<std::string>& command, int error) {
  throw InputError(strformat("cannot start {}: {}", join(command, " "), std::strerror(error)));
}

/// It waits for a byte from `watch`, and answers with errno if the command cannot be started.
[[noreturn]] void run_child(const std::vector<std::string>& command, const Environment& variables,
                            int socket) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  if (char go = 0; read(socket, &go, 1) == 1) {
    const int error = become(command);
    send(socket, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(EXIT_FAILURE);
}

void close_inherited_descriptors(const std::vector<std::string>& our_files) {
  const auto is_ours = [&](int number) {
    return std::ranges::any_of(our_files, [&](const std::string& path) {
      struct stat named {};
      struct stat held {};
      return stat(path.c_str(), &named) == 0 && fstat(number, &held) == 0 && named.st_dev == held.st_dev &&
             named.st_ino == held.st_ino;
    });
  };
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", ignored)) {
    const int number = std::stoi(entry.path().filename());
    // Those that we opened are all closed on exec.
    if (number == STDERR_FILENO || fcntl(number, F_GETFD) != 0 || is_ours(number)) continue;
    number < STDERR_FILENO ? dup2(nothing.number(), number) : close(number);
  }
}

}  // namespace

Job::Job(const Options& options, const RecorderFolder& recorder) {
  const Environment variables = recorder.job_variables(options.recordings);
  set_own_disposition(SIGCHLD, SIG_DFL);
  block_all_signals();
  Descriptor to_child;
  try {
    auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
    to_child = std::move(ours);
    // posix_spawn would make the job ignore signals 32 and 33, which glibc keeps for itself.
    pid_ = checked(fork(), "fork");
    if (pid_ == 0) {
      to_child = Descriptor();
      run_child(options.command, variables, theirs.number());
    }
    theirs = Descriptor();
    relay_.emplace(pid_, recorder.witness(), options.command);
  } catch (const std::system_error& error) {
    to_child = Descriptor();
    if (pid_ != 0) waitpid(pid_, nullptr, 0);
    throw CannotWatch(error.what());
  }
  if (options.keeps_orphans) prctl(PR_SET_CHILD_SUBREAPER, 1);
  send(to_child.number(), "!", 1, MSG_NOSIGNAL);
  if (int error = 0; read(to_child.number(), &error, sizeof error) == sizeof error)
    cannot_start(options.command, error);
  close_inherited_descriptors(options.our_files);
}

std::optional<int> Job::wait(Duration time) {
  const std::optional<int> status = relay_->wait_for_job(time);
  for (siginfo_t ended{}; waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0; ended = {}) {
    if (ended.si_pid == 0 || ended.si_pid == pid_) break;
    int its_status = 0;
    waitpid(ended.si_pid, &its_status, 0);
    if (const auto found = beside_.find(ended.si_pid); found != beside_.end() && its_status != 0)
      found->second(its_status);
  }
  return status;
}

std::vector<int> Job::processes() const {
  std::vector<int> found = descendants_of(getpid());
  std::erase_if(found, [&](int pid) { return relay_->is_witness(pid) || beside_.contains(getsid(pid)); });
  return found;
}

void Job::kill() {
  for (const int pid : processes()) ::kill(pid, SIGTERM);
  // A process that is stuck in the driver outlasts even SIGKILL, so the wait is bounded.
  for (Duration waited{}; waited < 15s; waited += 20ms) {
    const std::vector<int> left = processes();
    if (left.empty()) break;
    if (waited >= 5s) {
      for (const int pid : left) ::kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(20ms);
  }
  relay_.reset();
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
}

void Job::start_beside(const std::string& command, const Environment& variables, int output,
                       std::function<void(int)> on_failure) {
  const int pid = spawn("/bin/sh", {"sh", "-c", command}, {{STDOUT_FILENO, output}, {STDERR_FILENO, output}},
                        variables, ChildKind::detached);
  beside_[pid] = std::move(on_failure);
}

void run_unobserved(const std::vector<std::string>& command) { cannot_start(command, become(command)); }

}  // namespace scn::watch
