#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "child.hpp"
#include "events.hpp"

namespace nccl_scenarios::detail {
namespace {

using Kind = Event::Kind;
using Words = std::vector<std::string>;

const testing::TestInfo& current_test() { return *testing::UnitTest::GetInstance()->current_test_info(); }

/// The variable serves where the tests run on another machine than they were built on.
std::string host_program() {
  const char* const chosen = std::getenv("NCCL_SCENARIOS_PROGRAM");
  return chosen == nullptr ? NCCL_SCENARIOS_PROGRAM : chosen;
}

/// This program with its own arguments, and then flags that make it run the current test once.
Words child_command() {
  Words words;
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) words.push_back(word);
  words.front() = std::filesystem::read_symlink("/proc/self/exe");
  const testing::TestInfo& test = current_test();
  words.insert(words.end(), {std::string("--gtest_filter=") + test.test_suite_name() + '.' + test.name(),
                             "--gtest_repeat=1", "--gtest_output=", "--gtest_throw_on_failure=0"});
  return words;
}

Words host_command(const Options& options, int gpus, const std::string& events) {
  int multiprocessors = 0;
  int nccl_version = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  ncclGetVersion(&nccl_version);
  Words words{host_program(), "gtest-host", "--events=" + events};
  const auto add = [&](const std::string& flag, long value) {
    words.push_back(flag + '=' + std::to_string(value));
  };
  add("--ranks", options.ranks);
  add("--milliseconds", options.timeout.count());
  add("--gpus", gpus);
  add("--multiprocessors", multiprocessors);
  add("--nccl-version", nccl_version);
  for (const auto& [name, value] : options.environment) words.push_back("--env=" + name + '=' + value);
  if (options.recovers) words.emplace_back("--recovers");
  words.emplace_back("--");
  for (std::string& word : child_command()) words.push_back(std::move(word));
  return words;
}

/// Returns why the host gave no verdict; empty if it did.
std::string run_host(Words words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::cout.flush();
  (void)std::fflush(nullptr);
  pid_t host = 0;
  if (const int error = posix_spawnp(&host, arguments[0], nullptr, nullptr, arguments.data(), environ))
    return "Cannot start " + words[0] + ": " + std::strerror(error) +
           ". Set NCCL_SCENARIOS_PROGRAM to the path of nccl-scenarios.";
  int status = -1;
  TEMP_FAILURE_RETRY(waitpid(host, &status, 0));
  return status == 0 ? "" : words[0] + " failed; its message is above.";
}

std::vector<Event> run_once(const Options& options, int gpus) {
  const int file = memfd_create("nccl-scenarios-events", MFD_CLOEXEC);
  const std::string path = std::filesystem::canonical("/proc/self") / "fd" / std::to_string(file);
  const std::string fault = run_host(host_command(options, gpus, path));
  std::vector<Event> events = read_events(path);
  close(file);
  if (!fault.empty()) events.push_back({Kind::failure, fault});
  const auto decides = [](const Event& event) {
    return event.kind == Kind::finished || event.kind == Kind::failure || event.kind == Kind::skip ||
           event.kind == Kind::hang;
  };
  if (std::ranges::none_of(events, decides))
    events.push_back({Kind::failure, "The test ended with no outcome."});
  std::ranges::stable_sort(events, {}, [](const Event& event) { return static_cast<unsigned>(event.rank); });
  return events;
}

std::string text_of(const Event& event) {
  return event.rank == Event::kNoRank ? event.message
                                      : "On rank " + std::to_string(event.rank) + ": " + event.message;
}

void fail(const Event& event, const std::string& suffix = "") {
  const bool placed = !event.file.empty();
  ADD_FAILURE_AT(placed ? event.file.c_str() : current_test().file(),
                 placed ? event.line : current_test().line())
      << text_of(event) << suffix;
}

/// Empty if the options are sound.
std::string fault_in(const Options& options) {
  if (options.ranks < 1 || options.repeats < 1 || options.timeout.count() < 1)
    return "The options ranks, repeats and timeout must be positive.";
  if (options.environment.contains("CUDA_VISIBLE_DEVICES"))
    return "Set CUDA_VISIBLE_DEVICES for the whole program, since the GPUs are counted before a test starts.";
  return {};
}

}  // namespace

void run(const Test& test) {
  if (is_child()) run_ranks(test);
  const Options& options = test.options;
  if (const std::string fault = fault_in(options); !fault.empty()) return fail({Kind::failure, fault});
  int gpus = 0;
  if (const cudaError_t code = cudaGetDeviceCount(&gpus); code != cudaSuccess || gpus == 0)
    GTEST_SKIP() << "There is no usable GPU"
                 << (code == cudaSuccess ? "" : std::string(": ") + cudaGetErrorString(code));

  int hangs = 0;
  for (int turn = 1; turn <= options.repeats; ++turn) {
    const std::vector<Event> events = run_once(options, gpus);
    const std::string which = options.repeats == 1 ? ""
                                                   : "\nThat was run " + std::to_string(turn) + " of " +
                                                         std::to_string(options.repeats) + '.';
    const auto first = [&](Kind kind) { return std::ranges::find(events, kind, &Event::kind); };
    const bool failed = first(Kind::failure) != events.end();
    for (const Event& event : events) {
      if (event.kind == Kind::failure) fail(event, which);
    }
    const auto skip = first(Kind::skip);
    if (skip != events.end() && !failed) GTEST_SKIP() << text_of(*skip);
    const auto hang = first(Kind::hang);
    const bool hung = hang != events.end();
    if (hung && options.expect == Expect::completes) return fail(*hang, which);
    if (hung && hangs++ == 0) std::cout << "This test allows a hang. " << hang->message << '\n';
    if (failed) return;
    if (!hung && options.expect == Expect::hang)
      return fail({Kind::failure, "The test expects a hang, but every rank completed."}, which);
  }
  if (options.expect != Expect::completes) testing::Test::RecordProperty("hangs", hangs);
}

}  // namespace nccl_scenarios::detail
