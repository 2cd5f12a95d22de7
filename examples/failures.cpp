// These fail on purpose, to show the messages. Run them with --gtest_also_run_disabled_tests.
#include <cstdlib>
#include <nccl_scenarios/gtest.hpp>

namespace {

using namespace std::chrono_literals;

NCCL_TEST(DISABLED_Failures, Assertion) { EXPECT_EQ(rank.number(), 0); }

NCCL_TEST(DISABLED_Failures, Crash) {
  if (rank.number() == 1) std::abort();
  rank.barrier();
}

NCCL_TEST(DISABLED_Failures, Deadlock, {.timeout = 2s}) {
  float* data = nullptr;
  ASSERT_EQ(cudaMalloc(&data, sizeof(float)), cudaSuccess);
  rank.barrier();
  const int peer = 1 - rank.number();
  ncclRecv(data, 1, ncclFloat32, peer, rank.comm(), rank.stream());  // both ranks receive first
  ncclSend(data, 1, ncclFloat32, peer, rank.comm(), rank.stream());
}

}  // namespace
