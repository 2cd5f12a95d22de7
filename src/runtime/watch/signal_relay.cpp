#include "runtime/watch/signal_relay.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "runtime/process/spawn.hpp"
#include "runtime/watch/processes.hpp"

namespace scn::watch {
namespace {

using namespace std::chrono_literals;

/// How far apart a sender that signals one process after another may reach us and a witness.
constexpr Duration kSameSending = 200ms;
/// `timeout` signals its child and then its whole group. A process that runs alone gets those two as one.
constexpr Duration kSameMoment = 20ms;
/// A file system that hangs must not keep the nodes of a job that has ended.
constexpr Duration kLongestFinish = 1min;

/// The kernel ends a process that has one of these blocked when it faults.
constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

std::atomic<int> handover_pipe = -1;
std::atomic<bool> has_crashed = false;

bool is_stop(int number) { return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU; }

void wake_relay(const signalfd_siginfo& signal = {}) {
  std::ignore = write(handover_pipe, &signal, sizeof signal);
}

/// A launcher would take our crash for the job's, and end the job on every node.
void on_fault(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  if (info->si_code <= 0 && info->si_pid != getpid()) {
    wake_relay({.ssi_signo = static_cast<std::uint32_t>(number),
                .ssi_code = info->si_code,
                .ssi_pid = static_cast<std::uint32_t>(info->si_pid)});
    errno = saved;
    return;
  }
  constexpr std::string_view kNews =
      "nccl-scenarios: watch has crashed, and reports no more; the job goes on\n";
  std::ignore = write(STDERR_FILENO, kNews.data(), kNews.size());
  has_crashed = true;
  wake_relay();
  for (;;) pause();
}

void change_mask(int how, int number) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  pthread_sigmask(how, &one, nullptr);
}

void handle_faults() {
  static std::array<char, 1U << 16U> memory;  // for when the stack has overflowed
  const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const int number : kFaults) {
    sigaction(number, &action, nullptr);
    change_mask(SIG_UNBLOCK, number);
  }
}

/// Whether it is about this process, and would not have come to a job that runs alone.
bool is_our_own(const signalfd_siginfo& signal) {
  const bool from_kernel = signal.ssi_code > 0;
  return signal.ssi_signo == 0 || static_cast<int>(signal.ssi_pid) == getpid() ||
         (from_kernel && (signal.ssi_signo == SIGCHLD || signal.ssi_signo == SIGXCPU));
}

}  // namespace

SignalRelay::Witness::~Witness() {
  // Its id is its own only for as long as it is our child.
  if (pid == 0 || waitpid(pid, nullptr, WNOHANG) != 0) return;
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
}

bool SignalRelay::Witness::read() {
  bool answered = false;
  for (signalfd_siginfo info{}; socket;) {
    const ssize_t got = recv(socket.number(), &info, sizeof info, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) break;
    if (got <= 0) socket = Descriptor();
    answered |= info.ssi_signo == 0;
    if (got > 0 && info.ssi_signo != 0) signals.push_back({info, Clock::now()});
  }
  return answered || !socket;
}

void SignalRelay::Witness::catch_up() {
  constexpr int kLongestWait = 1000;  // milliseconds
  read();
  if (!socket || state_of(pid) != ProcessState::running) return;
  send(socket.number(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  for (pollfd answer{socket.number(), POLLIN, 0}; poll(&answer, 1, kLongestWait) > 0 && !read();) continue;
}

bool SignalRelay::Witness::pair(const Signal& ours) {
  for (Signal& other : signals) {
    if (other.info.ssi_signo != ours.info.ssi_signo || other.info.ssi_pid != ours.info.ssi_pid ||
        other.info.ssi_code != ours.info.ssi_code)
      continue;
    if (!other.paired && ours.time - other.time < kSameSending) other.paired = ours.time;
    const bool may_merge = static_cast<int>(ours.info.ssi_signo) < SIGRTMIN;
    if (other.paired == ours.time || (may_merge && other.paired && ours.time - *other.paired < kSameMoment))
      return true;
  }
  return false;
}

SignalRelay::SignalRelay(int job, const std::filesystem::path& witness, std::vector<std::string> command)
    : job_(job), handed_over_(make_pipe()) {
  sigset_t all;
  sigfillset(&all);
  signals_ = Descriptor(checked(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
  fcntl(handed_over_.first.number(), F_SETFL, O_NONBLOCK);
  handover_pipe = handed_over_.second.number();
  start_witnesses(witness, std::move(command));
  thread_ = std::thread(&SignalRelay::run, this);
  handle_faults();
}

void SignalRelay::start_witnesses(const std::filesystem::path& program, std::vector<std::string> command) {
  command.insert(command.begin(), "signal-witness");
  const auto [from_first, to_second] = make_pipe();
  for (Witness& one : witnesses_) {
    const bool is_first = &one == witnesses_.data();
    Descriptor theirs;
    std::tie(one.socket, theirs) = make_socket_pair(SOCK_SEQPACKET);
    const int pipe = is_first ? to_second.number() : from_first.number();
    const bool guards_job = !is_first && getpgrp() == getpid();
    one.pid = spawn(program, command,
                    {{STDIN_FILENO, theirs.number()}, {STDOUT_FILENO, pipe}, {STDERR_FILENO, pipe}},
                    {{"LD_PRELOAD", ""}, {"JOB_GROUP", guards_job ? std::to_string(job_) : ""}},
                    is_first ? ChildKind::in_our_group : ChildKind::helper);
  }
}

SignalRelay::~SignalRelay() {
  for (const int number : kFaults) change_mask(SIG_BLOCK, number);
  closing_ = true;
  wake_relay();
  thread_.join();
  handover_pipe = -1;
}

std::optional<int> SignalRelay::wait_for_job(Duration time) {
  std::unique_lock lock(mutex_);
  status_known_.wait_for(lock, time, [&] { return status_.has_value(); });
  return status_;
}

int SignalRelay::milliseconds_to_wait() const {
  constexpr int kTerminalLook = 50;
  if (waiting_.empty() && !job_ended_) return terminal_ ? kTerminalLook : -1;
  const auto next = job_ended_ ? *job_ended_ + kLongestFinish : waiting_.front().time + kSameSending;
  return static_cast<int>(
      std::chrono::ceil<std::chrono::milliseconds>(std::max<Duration>(next - Clock::now(), {})).count());
}

SignalRelay::Witness& SignalRelay::jobs_witness() { return witnesses_[getpgid(job_) == getpgrp() ? 0 : 1]; }

void SignalRelay::run() {
  while (!closing_) {
    follow_job();
    std::array<pollfd, 4> inputs{{{signals_.number(), POLLIN, 0},
                                  {handed_over_.first.number(), POLLIN, 0},
                                  {witnesses_[0].socket.number(), POLLIN, 0},
                                  {witnesses_[1].socket.number(), POLLIN, 0}}};
    poll(inputs.data(), inputs.size(), milliseconds_to_wait());
    // The kernel merges two pending signals of one number. The witness reads its signals before we read ours,
    // so that it never counts fewer than we do.
    if (inputs[0].revents != 0) jobs_witness().catch_up();
    read_own_signals(signals_);
    read_own_signals(handed_over_.first);
    for (Witness& witness : witnesses_) witness.read();
    pass_on_due_signals();
  }
}

void SignalRelay::read_own_signals(const Descriptor& source) {
  for (signalfd_siginfo info{}; ::read(source.number(), &info, sizeof info) > 0;) {
    const auto number = static_cast<int>(info.ssi_signo);
    if (is_our_own(info) || job_ended_) continue;
    waiting_.push_back({info, Clock::now()});
    if (is_stop(number) || number == SIGCONT) {
      stop_signal_ = number == SIGCONT ? 0 : number;
    } else if (number != SIGWINCH && number != SIGURG && number != SIGCHLD) {
      signalled_ = true;
    }
  }
}

void SignalRelay::pass_on_due_signals() {
  Witness& witness = jobs_witness();
  std::optional<Clock::time_point> caught_up;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Signal& signal = waiting_.front();
    if (witness.pair(signal)) continue;
    if (Clock::now() < signal.time + kSameSending) break;
    if (caught_up < signal.time + kSameSending) {
      witness.catch_up();
      caught_up = Clock::now();
    }
    // A stop signal and SIGCONT cancel each other. If the job has since got the opposite one directly,
    // passing this one on would reverse their order.
    const auto undoes_it = [&](const Signal& later) {
      const auto [first, second] = std::pair<int, int>(signal.info.ssi_signo, later.info.ssi_signo);
      return ((is_stop(first) && second == SIGCONT) || (first == SIGCONT && is_stop(second))) &&
             witness.pair(later);
    };
    if (!witness.pair(signal) && std::ranges::none_of(waiting_, undoes_it)) pass_on(signal);
  }
  const auto oldest = (waiting_.empty() ? Clock::now() : waiting_.front().time) - kSameSending;
  for (Witness& one : witnesses_)
    std::erase_if(one.signals, [&](const Signal& signal) { return signal.time < oldest; });
}

void SignalRelay::pass_on(const Signal& signal) {
  const auto number = static_cast<int>(signal.info.ssi_signo);
  // The job meant it for its parent, as a server does that has become ready.
  if (static_cast<int>(signal.info.ssi_pid) == job_) {
    if (getppid() > 0) kill(getppid(), number);
    return;
  }
  if (signal.info.ssi_code == SI_QUEUE) {
    sigqueue(job_, number, {.sival_ptr = reinterpret_cast<void*>(signal.info.ssi_ptr)});
    return;
  }
  // A job that has made a group of its own would have led ours, had it run alone.
  const bool for_its_group = getpgid(job_) == job_ && witnesses_[0].pair(signal);
  kill(for_its_group ? -job_ : job_, number);
}

void SignalRelay::follow_job() {
  siginfo_t change{};
  waitid(P_PID, job_, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
  if (change.si_pid == 0) return terminal_.follow_job();
  if (change.si_code == CLD_STOPPED || change.si_code == CLD_TRAPPED) return stop_with_job(change.si_status);
  const int status = change.si_code == CLD_EXITED ? W_EXITCODE(change.si_status, 0) : change.si_status;
  read_own_signals(signals_);
  for (const Signal& signal : std::exchange(waiting_, {})) {
    if (static_cast<int>(signal.info.ssi_pid) != job_) continue;
    witnesses_[0].catch_up();
    if (!witnesses_[0].pair(signal)) pass_on(signal);
  }
  if (!job_ended_) job_ended_ = Clock::now();
  if (has_crashed || Clock::now() >= *job_ended_ + kLongestFinish) exit_like(status);
  const std::lock_guard lock(mutex_);
  status_ = status;
  status_known_.notify_all();
}

// A job that was stopped by its own id will be continued by it, and nobody would then continue us. So we stop
// only if we got a stop signal ourselves, or if a shell waits for us and will offer to continue us.
void SignalRelay::stop_with_job(int its_signal) {
  read_own_signals(signals_);
  if (its_signal == SIGTTIN || its_signal == SIGTTOU) terminal_.follow_job();
  if (its_signal == SIGTSTP && terminal_.is_in_foreground()) stop_signal_ = SIGTSTP;
  if (stop_signal_ == 0 || !waiting_.empty()) return;
  const int number = std::exchange(stop_signal_, 0);
  (void)std::signal(number, SIG_DFL);
  (void)std::raise(number);
  // A SIGCONT from now on cancels that signal. One that came just before has continued the job.
  siginfo_t change{};
  waitid(P_PID, job_, &change, WSTOPPED | WNOHANG | WNOWAIT);
  if (change.si_pid == 0) (void)std::signal(number, SIG_IGN);
  change_mask(SIG_UNBLOCK, number);
  change_mask(SIG_BLOCK, number);
}

void exit_like(int status) {
  if (WIFSIGNALED(status)) {
    // A core file of ours could replace the job's.
    prctl(PR_SET_DUMPABLE, 0);
    (void)std::signal(WTERMSIG(status), SIG_DFL);
    change_mask(SIG_UNBLOCK, WTERMSIG(status));
    (void)std::raise(WTERMSIG(status));
  }
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace scn::watch
