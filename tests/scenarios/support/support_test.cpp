#include <gtest/gtest.h>

#include <filesystem>

#include "scenarios/support/encoding.hpp"
#include "scenarios/support/enum_names.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

TEST(Text, GlobStarCrossesSlashes) {
  EXPECT_TRUE(glob_matches("*many*", "p2p/one-to-many:pinned"));
  EXPECT_TRUE(glob_matches("a?c[x=1]", "abc[x=1]"));
  EXPECT_FALSE(glob_matches("p2p/*x", "p2p/one"));
}

TEST(Text, RanksFoldIntoRanges) {
  EXPECT_EQ(rank_ranges({7, 0, 1, 2, 3}), "0..3,7");
  EXPECT_EQ(name_ranks({2}), "rank 2");
  EXPECT_EQ(rank_ranges({0, 2, 4, 6}, 2), "0,2 and 2 more");
}

TEST(Text, OnlyAsciiLettersChangeCase) {
  EXPECT_EQ(lowercase("@AZ[`az{É"), "@az[`az{É");
  EXPECT_EQ(uppercase("@AZ[`az{é"), "@AZ[`AZ{é");
}

TEST(Text, ForeignBytesCannotDriveATerminal) { EXPECT_EQ(printable("é\x1b[2J\xff\n"), "é?[2J?\n"); }

TEST(Text, OnlyCloseWordsAreSuggested) {
  const auto words = spellings("barrier", "free");
  EXPECT_EQ(suggestion("barier", words), "; did you mean 'barrier'?");
  EXPECT_EQ(suggestion("launch", words), "");
}

TEST(Units, SizesAndTimes) {
  EXPECT_EQ(parse_quantity("64M").value, parse_quantity("64MiB").value);
  EXPECT_EQ(parse_quantity("1.5KiB").value, 1536);
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(parse_duration(format_duration(1500us)), 1500us);
  EXPECT_EQ(parse_nccl_version("2.28.9"), 22809);
  for (const char* bad : {"1MB", "1,5", "1.5", "-1", "9999999T", "1x", ""}) {
    EXPECT_THROW(parse_quantity(bad), InputError) << bad;
  }
}

TEST(Files, WritingReplacesAndReadingHasALimit) {
  const std::string path = testing::TempDir() + strformat("scn fïle {}", getpid());
  write_file(path, "old and long");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  write_file(path, "new");
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
  EXPECT_EQ(read_file(path, 3), "new");
  EXPECT_THROW(read_file(path, 2), InputError);
  EXPECT_THROW(require_writable(path + "/below"), InputError);
  std::filesystem::remove(path);
  EXPECT_THROW(read_file(path, 3), InputError);
  EXPECT_THROW(decode_text(std::string("a\0\0b", 4), "f"), InputError);
}

}  // namespace
}  // namespace scn
