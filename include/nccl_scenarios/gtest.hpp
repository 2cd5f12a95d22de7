#pragma once

// Multi-GPU tests for GoogleTest, with a deadline and a diagnosis for hangs.
//
//   NCCL_TEST(AllReduce, Completes, {.ranks = 4}) {
//     ncclAllReduce(data, data, 1, ncclFloat32, ncclSum, rank.comm(), rank.stream());
//     EXPECT_EQ(cudaStreamSynchronize(rank.stream()), cudaSuccess);
//   }
//
// The body runs once on each rank's thread, with that rank's GPU current. All ranks are in one child process,
// so a hang, a crash or an NCCL error fails this test alone. Link the CMake target nccl-scenarios::gtest.
#include <cuda_runtime.h>
#include <gtest/gtest.h>
#include <nccl.h>
#include <pthread.h>

#include <chrono>
#include <map>
#include <string>

namespace nccl_scenarios {

enum class Expect {
  completes,
  hang,      ///< the test fails unless every run hangs
  may_hang,  ///< a hang is printed, and is no failure; the XML property `hangs` counts them
};

/// Give the fields in this order, as C++ requires.
struct Options {
  /// Rank N uses GPU N, modulo the number of GPUs.
  int ranks = 2;
  /// How long the ranks may go with no NCCL work launched, started or ended. Set-up has two minutes.
  std::chrono::milliseconds timeout = std::chrono::seconds(10);
  /// Each run has a new process, and starts each rank up to 2 ms late. The first that fails ends the test.
  int repeats = 1;
  /// Set for this test's process, before it starts.
  std::map<std::string, std::string> environment = {};
  Expect expect = Expect::completes;
  /// The body aborts work that is stuck. A deadlock then ends the test only at the timeout.
  bool recovers = false;
};

namespace detail {
class Ranks;
}

/// What the body knows as `rank`. The communicator and the stream belong to the test: do not destroy them.
class Rank {
 public:
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] int size() const { return size_; }
  /// Of all ranks. No collective has run on it yet.
  [[nodiscard]] ncclComm_t comm() const { return comm_; }
  /// Non-blocking. The test waits for it after the body.
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

  /// Waits on the CPU until every rank has called it as often. It does not wait for any GPU.
  [[gnu::always_inline]] void barrier() { pthread_barrier_wait(count_barrier()); }

 private:
  friend class detail::Ranks;
  Rank() = default;
  [[nodiscard]] pthread_barrier_t* count_barrier() const;

  detail::Ranks* ranks_ = nullptr;
  int number_ = 0;
  int size_ = 0;
  ncclComm_t comm_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

namespace detail {

struct Test {
  Options options;
  void (*body)(Rank&);
  /// Waits for the stream, or for the GPU if the stream is null.
  /// The macro defines this function, so that a hang in it cites the test.
  cudaError_t (*wait)(cudaStream_t);
};

void run(const Test& test);

}  // namespace detail
}  // namespace nccl_scenarios

/// NCCL_TEST(Suite, Name) or NCCL_TEST(Suite, Name, {OPTIONS}), followed by the body.
#define NCCL_TEST(suite, name, ...)                                                                   \
  static void suite##_##name##_NcclBody(::nccl_scenarios::Rank& rank);                                \
  TEST(suite, name) {                                                                                 \
    ::nccl_scenarios::detail::run(                                                                    \
        {::nccl_scenarios::Options(__VA_ARGS__), suite##_##name##_NcclBody, [](cudaStream_t stream) { \
           return stream == nullptr ? cudaDeviceSynchronize() : cudaStreamSynchronize(stream);        \
         }});                                                                                         \
  }                                                                                                   \
  static void suite##_##name##_NcclBody([[maybe_unused]] ::nccl_scenarios::Rank& rank)
