#include "child.hpp"

#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <latch>
#include <random>
#include <thread>

#include "events.hpp"

namespace nccl_scenarios::detail {
namespace {

using Kind = Event::Kind;
using namespace std::chrono_literals;

/// Waits for the next tick of the clock by which the recorder dates calls, and returns its time. Only the
/// calls made before this one have an earlier date.
std::chrono::nanoseconds await_next_tick() {
  const auto read = [] {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
  };
  const std::chrono::nanoseconds before = read();
  while (read() == before) std::this_thread::sleep_for(1ms);
  return read();
}

/// Made before `main`, so that GoogleTest's banner is not printed a second time.
struct Child {
  Child() noexcept {
    const char* const path = std::getenv(kEventsVariable);
    if (path == nullptr) return;
    events = path;
    unsetenv(kEventsVariable);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    standard_output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  }

  void tell(const Event& event) const { append(events, event.encoded()); }

  std::string events;
  int standard_output = -1;
};
const Child child;

thread_local int own_rank = Event::kNoRank;
thread_local std::string crash_event;  ///< made beforehand, since a signal handler must not allocate
std::array<struct sigaction, NSIG> earlier_handlers;

void report_crash(int number) {
  append(child.events, crash_event);
  sigaction(number, &earlier_handlers.at(number), nullptr);
  (void)std::raise(number);
}

void report_crashes() {
  struct sigaction action {};
  action.sa_handler = report_crash;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    sigaction(number, &action, &earlier_handlers.at(number));
}

/// GoogleTest calls it on the thread that made the assertion.
class Forwarder : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    constexpr int kMostFromThread = 20;
    thread_local int reported = 0;
    if (result.passed() || reported > kMostFromThread) return;
    if (reported++ == kMostFromThread)
      return child.tell({Kind::failure, "Further failures are left out.", own_rank});
    child.tell({result.skipped() ? Kind::skip : Kind::failure, result.message(), own_rank,
                result.file_name() == nullptr ? "" : result.file_name(), result.line_number()});
  }
};

void check(cudaError_t code, const std::string& when) {
  if (code != cudaSuccess) throw std::runtime_error("CUDA error " + when + ": " + cudaGetErrorString(code));
}

void check(ncclResult_t code, const std::string& when) {
  if (code != ncclSuccess) throw std::runtime_error("NCCL error " + when + ": " + ncclGetErrorString(code));
}

/// An exception becomes a failure. Returns whether there was none.
template <class Work>
bool attempt(const std::string& prefix, Work work) try {
  work();
  return true;
} catch (const std::exception& error) {
  child.tell({Kind::failure, prefix + error.what(), own_rank});
  return false;
} catch (...) {
  child.tell({Kind::failure, prefix + "(not a std::exception)", own_rank});
  return false;
}

/// Destructors and exit handlers could wait for a GPU, or for a rank that is stuck.
[[noreturn]] void end_process() {
  child.tell({Kind::finished});
  std::cout.flush();
  (void)std::fflush(nullptr);
  _exit(0);
}

}  // namespace

class Ranks {
 public:
  explicit Ranks(const Test& test)
      : test_(test),
        size_(test.options.ranks),
        states_(size_),
        set_up_(size_ + 1),
        drained_(size_),
        ended_(size_) {
    pthread_barrier_init(&barrier_, nullptr, size_);
  }

  [[noreturn]] void run() {
    if (!attempt("", [&] {
          check(cudaGetDeviceCount(&gpus_), "in set-up");
          check(ncclGetUniqueId(&id_), "in set-up");
        }))
      end_process();
    for (int number = 0; number < size_; ++number) std::thread(&Ranks::run_rank, this, number).detach();
    set_up_.arrive_and_wait();
    child.tell({Kind::begun});
    for (bool stranded = false; !ended_.try_wait(); std::this_thread::sleep_for(1ms))
      stranded = stranded || report_stranded();
    end_process();
  }

  pthread_barrier_t* count_barrier(int number) {
    ++states_[number].barriers;
    return &barrier_;
  }

 private:
  struct State {
    std::atomic<long> barriers = 0;
    std::atomic<bool> returned = false;
  };

  [[nodiscard]] bool report_stranded() const {
    for (int number = 0; number < size_; ++number) {
      if (!states_[number].returned) continue;
      for (const State& other : states_) {
        if (other.barriers <= states_[number].barriers) continue;
        child.tell({Kind::stranded, {}, number});
        return true;
      }
    }
    return false;
  }

  Rank set_up(int number) {
    Rank rank;
    rank.ranks_ = this;
    rank.number_ = number;
    rank.size_ = size_;
    check(cudaSetDevice(number % gpus_), "in set-up");
    check(cudaStreamCreateWithFlags(&rank.stream_, cudaStreamNonBlocking), "in set-up");
    check(ncclCommInitRank(&rank.comm_, size_, id_, number), "in set-up");
    return rank;
  }

  void run_rank(int number) {
    own_rank = number;
    crash_event = Event{Kind::crashed, {}, number}.encoded();
    Rank rank;
    if (!attempt("", [&] { rank = set_up(number); })) end_process();
    set_up_.arrive_and_wait();
    // Repeats then meet a race in different orders.
    if (test_.options.repeats > 1) std::this_thread::sleep_for(std::random_device()() % 2000 * 1us);

    attempt("The body threw an exception: ", [&] { test_.body(rank); });
    states_[number].returned = true;
    child.tell({Kind::returned, {}, number});
    const bool sound = attempt("", [&] {
      check(cudaGetLastError(), "left by the body");
      check(test_.wait(rank.stream_), "on the rank's stream");
    });
    child.tell({Kind::drained, {}, number});
    // Ranks may share a GPU, so none waits for all of it while another still launches work.
    drained_.arrive_and_wait();
    if (sound) attempt("", [&] { check_gpu(rank); });
    ended_.count_down();
  }

  void check_gpu(const Rank& rank) const {
    check(test_.wait(nullptr), "on the rank's GPU");
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(rank.comm_, &state), "after the body");
    check(state, "in the background");
  }

  const Test& test_;
  int size_;
  int gpus_ = 0;
  ncclUniqueId id_{};
  std::vector<State> states_;
  pthread_barrier_t barrier_{};
  // The recorder does not see these, so they never show in a diagnosis.
  std::latch set_up_;
  std::latch drained_;
  std::latch ended_;
};

bool is_child() { return !child.events.empty(); }

void run_ranks(const Test& test) {
  (void)std::fflush(stdout);
  dup2(child.standard_output, STDOUT_FILENO);
  // A process that is ended in a hang flushes nothing.
  (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  std::ignore = listeners.Release(listeners.default_result_printer());
  listeners.Append(new Forwarder);
  report_crashes();
  child.tell({Kind::started, std::to_string(await_next_tick().count())});
  Ranks(test).run();
}

}  // namespace nccl_scenarios::detail

pthread_barrier_t* nccl_scenarios::Rank::count_barrier() const { return ranks_->count_barrier(number_); }
