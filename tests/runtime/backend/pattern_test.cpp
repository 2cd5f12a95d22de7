#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "runtime/backend/contribution.hpp"
#include "runtime/backend/elements.hpp"
#include "runtime/backend/host_regions.hpp"

namespace scn {
namespace {

using Buffer = std::vector<std::uint64_t>;

/// One reduction: the inputs of its ranks, and what the harness makes of an output.
struct ReductionCase {
  DataType type;
  Reduction reduction;
  int ranks;
  std::uint64_t count;
  std::uint64_t seed = 7;

  [[nodiscard]] Buffer input(int rank, std::uint64_t first = 0, std::uint64_t age = 0) const {
    Buffer buffer(count);
    Region region{buffer.data(), count, input_pattern(type, reduction, ranks, rank, seed - age)};
    region.pattern.first = first;
    fill_on_host({&region, 1});
    return buffer;
  }

  [[nodiscard]] std::vector<Buffer> inputs() const {
    std::vector<Buffer> all;
    all.reserve(static_cast<std::size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) all.push_back(input(rank));
    return all;
  }

  /// Reduces along a random tree, rounding to the type at each node.
  [[nodiscard]] std::uint64_t wrong_after(std::vector<Buffer> parts, std::mt19937& random) const {
    const Reducer reducer(type, reduction, ranks);
    for (Buffer& part : parts) reducer.begin(part.data(), count);
    while (parts.size() > 1) {
      std::swap(parts[random() % parts.size()], parts.back());
      reducer.combine(parts[random() % (parts.size() - 1)].data(), parts.back().data(), count);
      parts.pop_back();
    }
    reducer.end(parts[0].data(), count);
    const Region result{parts[0].data(), count, reduced_pattern(type, reduction, ranks, seed)};
    const auto wrong = verify_on_host({&result, 1});
    return wrong.empty() ? 0 : wrong[0].wrong;
  }
};

template <class Check>
void for_each_case(std::initializer_list<int> rank_counts, std::uint64_t count, Check check) {
  for (std::size_t type = 0; type < enum_names(DataType{}).size(); ++type) {
    for (std::size_t op = 0; op < enum_names(Reduction{}).size(); ++op) {
      for (const int ranks : rank_counts) {
        const ReductionCase example{static_cast<DataType>(type), static_cast<Reduction>(op), ranks, count};
        SCOPED_TRACE(
            strformat("{} {} on {} ranks", name_of(example.type), name_of(example.reduction), ranks));
        check(example);
      }
    }
  }
}

TEST(Pattern, TheFactorOfAPremultipliedSumIsMinusOne) {
  for (const std::string_view name : enum_names(DataType{})) {
    const DataType type = parse_data_type(name);
    const Format format = format_of(type);
    EXPECT_EQ(minus_one(type) & format.all(), format.is_float() ? to_bits(type, -1) : format.all()) << name;
  }
}

TEST(Elements, KnownValuesOfEachFloatFormat) {
  EXPECT_EQ(to_bits(DataType::float16, 1.0 / 3), 0x3555U);
  EXPECT_EQ(to_bits(DataType::float16, 65519), 0x7bffU);
  EXPECT_EQ(to_bits(DataType::float16, 65520), 0x7c00U);
  EXPECT_EQ(to_bits(DataType::float16, 2049), 0x6800U);
  EXPECT_EQ(to_bits(DataType::float16, 2051), 0x6802U);
  EXPECT_EQ(to_bits(DataType::bfloat16, -1.0 / 3), 0xbeabU);
  EXPECT_EQ(to_bits(DataType::float32, 0.1), 0x3dcccccdU);
  EXPECT_EQ(to_bits(DataType::float8e4m3, 1e9), 0x7eU);
  EXPECT_EQ(to_bits(DataType::float8e5m2, -1e9), 0xfbU);
  EXPECT_EQ(to_number(DataType::float8e4m3, 0x7e), 448);
  EXPECT_EQ(to_number(DataType::float8e4m3, 0x01), 1.0 / 512);
  EXPECT_EQ(to_number(DataType::float8e5m2, 0x7b), 57344);
  EXPECT_TRUE(std::isinf(to_number(DataType::float8e5m2, 0x7c)));
  EXPECT_TRUE(std::isnan(to_number(DataType::float8e4m3, 0xff)));
  EXPECT_EQ(format_element(DataType::int8, 0xfe), "-2");
  EXPECT_EQ(format_element(DataType::float16, 0x3e00), "1.5 (0x3e00)");
}

TEST(Elements, EveryFiniteSmallFloatSurvivesARoundTrip) {
  for (const auto type :
       {DataType::float16, DataType::bfloat16, DataType::float8e4m3, DataType::float8e5m2}) {
    for (std::uint64_t bits = 0; bits <= format_of(type).all(); ++bits) {
      const double number = to_number(type, bits);
      ASSERT_TRUE(!std::isfinite(number) || to_bits(type, number) == bits) << name_of(type) << ' ' << bits;
    }
  }
}

TEST(Pattern, ReductionsAreExactInAnyOrder) {
  std::mt19937 random(1);
  for_each_case({1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 16, 24, 63, 64, 65, 72, 128, 129, 256, 300}, 67,
                [&](const ReductionCase& example) {
                  const auto inputs = example.inputs();
                  for (int order = 0; order < 3; ++order) ASSERT_EQ(example.wrong_after(inputs, random), 0U);
                });
  for_each_case({512, 1000, 1024, 4096}, 9, [&](const ReductionCase& example) {
    ASSERT_EQ(example.wrong_after(example.inputs(), random), 0U);
  });
}

// NVLS and the symmetric kernels keep a wider accumulator, and the latter scale an average last. This uses
// none of Reducer's arithmetic.
TEST(Pattern, FloatReductionsAreTheSameInAWideAccumulator) {
  for_each_case({2, 3, 8, 12, 48}, 50, [](const ReductionCase& example) {
    if (!format_of(example.type).is_float()) return;
    const Pattern result = reduced_pattern(example.type, example.reduction, example.ranks, 3);
    for (std::uint64_t index = 0; index < example.count; ++index) {
      std::vector<double> values;
      for (int rank = 0; rank < example.ranks; ++rank) {
        const Pattern input = input_pattern(example.type, example.reduction, example.ranks, rank, 3);
        values.push_back(to_number(example.type, element_of(input, index)));
        ASSERT_TRUE(std::isfinite(values.back()));
      }
      const double sum = std::accumulate(values.begin(), values.end(), 0.0);
      const std::array by_reduction{sum,
                                    std::accumulate(values.begin(), values.end(), 1.0, std::multiplies()),
                                    std::ranges::max(values),
                                    std::ranges::min(values),
                                    sum / example.ranks,
                                    -sum};
      ASSERT_EQ(to_bits(example.type, by_reduction.at(static_cast<std::size_t>(example.reduction))),
                element_of(result, index));
    }
  });
}

TEST(Pattern, AMissingStaleSwappedOrShiftedContributionIsCaught) {
  std::mt19937 random(2);
  for_each_case({2, 3, 4, 8, 13}, 256, [&](const ReductionCase& example) {
    const auto inputs = example.inputs();
    for (int rank = 0; rank < example.ranks; ++rank) {
      const auto wrong_with = [&](Buffer replacement) {
        auto parts = inputs;
        parts[static_cast<std::size_t>(rank)] = std::move(replacement);
        return example.wrong_after(std::move(parts), random);
      };
      auto others = inputs;
      others.erase(others.begin() + rank);
      EXPECT_GT(example.wrong_after(others, random), 0U) << "missing " << rank;
      EXPECT_GT(wrong_with(example.input(rank, 0, 1)), 0U) << "stale " << rank;
      EXPECT_GT(wrong_with(example.input((rank + 1) % example.ranks)), 0U) << "another's " << rank;
      EXPECT_GT(wrong_with(example.input(rank, 3120)), 0U) << "shifted " << rank;
    }
  });
}

TEST(Pattern, OneElementShowsAMissingTermOrFactor) {
  std::mt19937 random(3);
  for_each_case({2, 4}, 1, [&](ReductionCase example) {
    if (!format_of(example.type).is_float() || example.reduction > Reduction::prod) return;
    for (example.seed = 0; example.seed < 50; ++example.seed) {
      auto parts = example.inputs();
      parts.pop_back();
      ASSERT_EQ(example.wrong_after(parts, random), 1U);
    }
  });
}

TEST(Pattern, VerifyFindsOneFlippedBitAnywhereAndPoisonEverywhere) {
  for_each_case({3}, 21, [](const ReductionCase& example) {
    std::vector<unsigned char> bytes(8 * example.count);
    Region region{bytes.data(), example.count, reduced_pattern(example.type, example.reduction, 3, 5)};
    region.pattern.first = 3;
    fill_on_host({&region, 1});
    for (std::uint64_t bit = 0; bit < 8 * example.count * size_of(example.type); bit += 3) {
      bytes[bit / 8] ^= 1U << bit % 8;
      const auto wrong = verify_on_host({&region, 1});
      ASSERT_EQ(wrong.size(), 1U);
      ASSERT_EQ(wrong[0].index, bit / 8 / size_of(example.type));
      ASSERT_EQ(wrong[0].wrong, 1U);
      bytes[bit / 8] ^= 1U << bit % 8;
    }
    Region poison = region;
    poison.pattern.inverted = true;
    fill_on_host({&poison, 1});
    ASSERT_EQ(verify_on_host({&region, 1}).at(0).wrong, example.count);
  });
}

}  // namespace
}  // namespace scn
