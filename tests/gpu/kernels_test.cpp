// Holds the GPU's fill and verify kernels to the host's, and measures the latter. Skipped without a GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "gpu/plain_read.hpp"
#include "runtime/backend/host_regions.hpp"

namespace scn {
namespace {

class Kernels : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend_ = make_nccl_backend({});
    } catch (const Unavailable& error) {
      GTEST_SKIP() << error.what();
    }
    device_ = backend_->open(0, 0);
    stream_ = device_->stream_create(StreamKind::non_blocking);
  }

  void TearDown() override {
    if (arena_ != nullptr) device_->release(Memory::device, arena_);
  }

  void allocate(std::uint64_t bytes) {
    arena_ = static_cast<char*>(device_->allocate(Memory::device, bytes));
  }

  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes) {
    device_->copy(to, to_memory, from, from_memory, bytes, stream_);
    device_->stream_sync(stream_);
  }

  void flip(const Region& region, std::uint64_t bit) {
    char* const address = static_cast<char*>(region.address) + bit / 8;
    unsigned char byte = 0;
    copy(&byte, Memory::pageable, address, Memory::device, 1);
    byte ^= 1U << bit % 8;
    copy(address, Memory::device, &byte, Memory::pageable, 1);
  }

  /// A region of each type, operator and alignment, of up to three of the kernels' tiles.
  template <class MakePattern>
  std::vector<Region> varied_regions(MakePattern make_pattern) {
    allocate(kRegions * kStride);
    std::vector<Region> regions;
    for (std::uint64_t index = 0; index < kRegions; ++index) {
      const auto type = static_cast<DataType>(index % 12);
      Pattern pattern =
          make_pattern(type, static_cast<Reduction>(index / 12 % 5), static_cast<int>(2 + random_() % 7));
      pattern.first = random_() % 3 * (random_() % 100);
      const std::uint64_t count = 1 + random_() % (index % 7 == 0 ? 20 : (kStride - 256) / size_of(type));
      regions.push_back({arena_ + index * kStride + index / 60 * size_of(type), count, pattern});
    }
    return regions;
  }

  void expect_host_agrees(std::vector<Region> regions) {
    device_->fill(regions, stream_);
    std::vector<char> host(kRegions * kStride);
    copy(host.data(), Memory::pageable, arena_, Memory::device, host.size());
    for (Region& region : regions) region.address = &host[static_cast<char*>(region.address) - arena_];
    EXPECT_EQ(verify_on_host(regions).size(), 0U);
  }

  /// The median of several runs, as the host sees it.
  template <class Work>
  double gigabytes_a_second(std::uint64_t bytes, Work work) {
    std::array<double, 15> seconds{};
    for (double& taken : seconds) {
      const auto start = std::chrono::steady_clock::now();
      work();
      device_->stream_sync(stream_);
      taken = Seconds(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(seconds);
    return static_cast<double>(bytes) / seconds[seconds.size() / 2] / 1e9;
  }

  static constexpr std::uint64_t kRegions = 12 * 5 * 16;
  static constexpr std::uint64_t kStride = 96 << 10;
  std::mt19937_64 random_{1};
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Device> device_;
  StreamHandle stream_{};
  char* arena_ = nullptr;
};

TEST_F(Kernels, FillWritesTheInputsThatTheHostComputes) {
  expect_host_agrees(varied_regions(
      [&](DataType type, Reduction op, int ranks) { return input_pattern(type, op, ranks, 1, random_()); }));
}

TEST_F(Kernels, VerifyFindsOneFlippedBitAnywhere) {
  const std::vector<Region> regions = varied_regions(
      [&](DataType type, Reduction op, int ranks) { return reduced_pattern(type, op, ranks, random_()); });
  expect_host_agrees(regions);
  for (int round = 0; round < 6; ++round) {
    device_->fill(regions, stream_);
    ASSERT_EQ(device_->verify(regions, stream_).size(), 0U);
    std::vector<std::uint64_t> flipped;
    for (const Region& region : regions) {
      const std::uint64_t bits = region.count * region.pattern.format.bits();
      const std::uint64_t bit = round == 0 ? 0 : round == 1 ? bits - 1 : random_() % bits;
      flip(region, bit);
      flipped.push_back(bit / region.pattern.format.bits());
    }
    const std::vector<WrongElement> found = device_->verify(regions, stream_);
    ASSERT_EQ(found.size(), regions.size());
    for (const WrongElement& wrong : found) {
      ASSERT_EQ(wrong.index, flipped[wrong.region]);
      ASSERT_EQ(wrong.wrong, 1U);
      ASSERT_EQ(std::popcount(wrong.actual ^ result_element(regions[wrong.region].pattern, wrong.index)), 1);
    }
  }
}

TEST_F(Kernels, VerifyReachesPastFourGibibytes) {
  constexpr std::uint64_t kCount = (1ULL << 32U) + 77;
  if (device_->free_memory() < 2 * kCount) GTEST_SKIP() << "too little free memory";
  allocate(kCount);
  Region region{arena_, kCount, moved_pattern(DataType::int8, 1)};
  device_->fill({&region, 1}, stream_);
  flip(region, 8 * (kCount - 30));
  EXPECT_EQ(device_->verify({&region, 1}, stream_).at(0).index, kCount - 30);
  region.pattern.inverted = true;
  EXPECT_EQ(device_->verify({&region, 1}, stream_).at(0).wrong, kCount);
}

// It records the speeds for tools/benchmarks, and does not judge them.
TEST_F(Kernels, VerifyPassesAGibibyte) {
  constexpr std::uint64_t kBytes = 1U << 30U;
  if (device_->free_memory() < 2 * kBytes) GTEST_SKIP() << "too little free memory";
  allocate(kBytes + 16);
  const auto measure = [&](const std::string& name, const Region& region) {
    device_->fill({&region, 1}, stream_);
    const auto verify = [&] { EXPECT_EQ(device_->verify({&region, 1}, stream_).size(), 0U); };
    RecordProperty(name, strformat("{:.0f}", gigabytes_a_second(kBytes, verify)));
  };
  measure("float32", {arena_, kBytes / 4, reduced_pattern(DataType::float32, Reduction::sum, 4, 1)});
  measure("int8", {arena_, kBytes, reduced_pattern(DataType::int8, Reduction::prod, 4, 1)});
  measure("int8_avg_misaligned", {arena_ + 1, kBytes, reduced_pattern(DataType::int8, Reduction::avg, 4, 1)});
  const auto read = [&] { launch_plain_read(arena_, kBytes, static_cast<std::uintptr_t>(stream_)); };
  RecordProperty("read", strformat("{:.0f}", gigabytes_a_second(kBytes, read)));
}

}  // namespace
}  // namespace scn
