// test_watch_frames.py compares the reader with real interpreters. These tests damage a made-up one.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "made_up_interpreter.hpp"

namespace scn::python {
namespace {

TEST(Interpreter, ReadsEachLayout) {
  for (const Layout& layout : kLayouts) {
    SCOPED_TRACE(layout.minor);
    MadeUpInterpreter memory(layout);
    const Interpreter interpreter(memory.symbols, memory);
    const Address thread = interpreter.threads(memory).at(0);
    const Frame step{"step", "train.py", 12};
    EXPECT_EQ(interpreter.stack_of(memory, thread), (CallStack{step, {"<module>", "train.py", 31}}));
    const Handled handled = interpreter.handled_by(memory, thread).value_or(Handled());
    EXPECT_EQ(handled.type, "KeyError");
    EXPECT_EQ(handled.raised_at, CallStack{step});
  }
}

TEST(Interpreter, DamagedMemoryGivesFramesOrIsRefused) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int refused = 0;
  constexpr int kTrials = 6000;
  for (int trial = 0; trial < kTrials; ++trial) {
    MadeUpInterpreter memory(kLayouts.at(trial % kLayouts.size()));
    for (int change = 0; change < 40; ++change) memory.damage(random(), random(), random() % 2 == 0);
    try {
      EXPECT_LE(memory.read_all(), 2U * kMostFrames * memory.bytes.size());
    } catch (const Unreadable&) {
      ++refused;
    }
  }
  // The damage must reach the checks, and must not always be caught by the first of them.
  EXPECT_GT(refused, kTrials / 5);
  EXPECT_LT(refused, kTrials * 19 / 20);
}

TEST(Interpreter, AFreeThreadedBuildIsDeclined) {
  MadeUpInterpreter memory(kLayouts.back());
  memory.damage(16, 1, false);
  EXPECT_THROW(memory.read_all(), Unreadable);
}

TEST(ProcessMemory, AReadOverTheEndOfAMappingThrows) {
  const auto page = static_cast<std::size_t>(getpagesize());
  char* const pages =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pages[page - 1] = 7;
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  ProcessMemory memory(getpid());
  const auto last = reinterpret_cast<Address>(pages + page - 1);
  EXPECT_EQ(memory.load<char>(last), 7);
  EXPECT_THROW(memory.load<std::uint16_t>(last), Unreadable);
  munmap(pages, 2 * page);
}

}  // namespace
}  // namespace scn::python
