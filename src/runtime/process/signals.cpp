#include "runtime/process/signals.hpp"

#include <atomic>
#include <map>
#include <optional>

#include "scenarios/support/text.hpp"

namespace scn {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
std::atomic<int> caught = 0;

std::array<std::optional<sighandler_t>, NSIG> inherited_dispositions;
std::optional<sigset_t> inherited_mask;

}  // namespace

SignalCatcher::SignalCatcher() {
  struct sigaction action {};
  action.sa_handler = [](int number) { caught = number; };
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals.at(i), nullptr, &previous_.at(i));
    const bool under_nohup = kSignals.at(i) == SIGHUP && previous_.at(i).sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(kSignals.at(i), &action, nullptr);
  }
}

SignalCatcher::~SignalCatcher() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals.at(i), &previous_.at(i), nullptr);
}

std::string interruption() { return caught == 0 ? "" : "interrupted by " + signal_name(caught); }

void pass_on_signal() {
  if (caught == 0) return;
  (void)std::signal(caught, SIG_DFL);
  (void)std::raise(caught);
}

void set_own_disposition(int number, sighandler_t disposition) {
  const sighandler_t earlier = std::signal(number, disposition);
  if (!inherited_dispositions.at(number)) inherited_dispositions.at(number) = earlier;
}

void block_all_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, inherited_mask ? nullptr : &inherited_mask.emplace());
}

void restore_inherited_signals() {
  for (int number = 0; number < NSIG; ++number) {
    if (const auto disposition = inherited_dispositions.at(number)) (void)std::signal(number, *disposition);
  }
  if (inherited_mask) pthread_sigmask(SIG_SETMASK, &*inherited_mask, nullptr);
}

std::string signal_name(int number) {
  static const std::map<int, std::string> kNames{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGTERM, "SIGTERM"}};
  return kNames.contains(number) ? kNames.at(number) : strformat("signal {}", number);
}

}  // namespace scn
