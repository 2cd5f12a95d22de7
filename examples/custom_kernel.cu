// An all-reduce of what the project's own kernel has written.
#include <nccl_scenarios/gtest.hpp>
#include <vector>

namespace {

constexpr int kBlocks = 4;
constexpr int kThreads = 256;
constexpr int kCount = kBlocks * kThreads;

__global__ void fill(int* data, int factor) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  data[index] = factor * static_cast<int>(index);
}

NCCL_TEST(CustomKernel, ItsOutputIsSummed, {.ranks = 2}) {
  int* data = nullptr;
  ASSERT_EQ(cudaMalloc(&data, kCount * sizeof(int)), cudaSuccess);
  const int factor = rank.number() + 1;
  fill<<<kBlocks, kThreads, 0, rank.stream()>>>(data, factor);
  // Allocating memory and loading a kernel may each wait for the GPU.
  // So no rank starts NCCL's kernel before all ranks have done both.
  rank.barrier();
  ncclAllReduce(data, data, kCount, ncclInt32, ncclSum, rank.comm(), rank.stream());
  ASSERT_EQ(cudaStreamSynchronize(rank.stream()), cudaSuccess);

  std::vector<int> sums(kCount);
  ASSERT_EQ(cudaMemcpy(sums.data(), data, kCount * sizeof(int), cudaMemcpyDeviceToHost), cudaSuccess);
  const int factors = rank.size() * (rank.size() + 1) / 2;
  for (int index = 0; index < kCount; ++index) ASSERT_EQ(sums[index], factors * index) << "element " << index;
}

}  // namespace
