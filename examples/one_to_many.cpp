// Rank 0 sends a number to every other rank, and each of those copies it to the host.
//
// A copy to pageable memory waits for its stream, and meanwhile can hold up other threads of the process. If
// rank 0 is still connecting to another receiver then, its sends never start. Whether that happens depends on
// timing and on the version of NCCL. A copy to pinned memory returns at once.
#include <nccl_scenarios/gtest.hpp>

namespace {

using namespace std::chrono_literals;
using nccl_scenarios::Expect;

void send_to_all(nccl_scenarios::Rank& rank, float* host) {
  float* buffer = nullptr;
  ASSERT_EQ(cudaMalloc(&buffer, sizeof(float)), cudaSuccess);
  *host = rank.number() == 0 ? 1.0F : 0.0F;
  cudaMemcpyAsync(buffer, host, sizeof(float), cudaMemcpyHostToDevice, rank.stream());
  cudaStreamSynchronize(rank.stream());
  rank.barrier();

  if (rank.number() == 0) {
    ncclGroupStart();
    for (int peer = 1; peer < rank.size(); ++peer)
      ncclSend(buffer, 1, ncclFloat32, peer, rank.comm(), rank.stream());
    ncclGroupEnd();
  } else {
    ncclRecv(buffer, 1, ncclFloat32, 0, rank.comm(), rank.stream());
    cudaMemcpyAsync(host, buffer, sizeof(float), cudaMemcpyDeviceToHost, rank.stream());
  }
  ASSERT_EQ(cudaStreamSynchronize(rank.stream()), cudaSuccess);
  EXPECT_EQ(*host, 1.0F);
}

NCCL_TEST(OneToMany, PageableCopyMayHang,
          {.ranks = 4, .timeout = 2s, .repeats = 3, .expect = Expect::may_hang}) {
  float pageable = 0;
  send_to_all(rank, &pageable);
}

NCCL_TEST(OneToMany, PinnedCopyCompletes, {.ranks = 4}) {
  float* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(&pinned, sizeof(float)), cudaSuccess);
  send_to_all(rank, pinned);
}

}  // namespace
