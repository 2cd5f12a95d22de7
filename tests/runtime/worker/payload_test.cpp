// Plans programs without running them. test_payload.py runs them, and plants faults.
#include "runtime/worker/payload/payload.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "scenarios/language/scenario.hpp"

namespace scn {
namespace {

using Lines = std::vector<std::uint32_t>;

/// The prepared buffers of a program whose first step is on line 1.
class Prepared {
 public:
  explicit Prepared(const std::string& steps, int ranks = 2, std::uint64_t seed = 1)
      : program(expand(case_from_text("test", kHeader + steps), ranks)), payload(program, seed) {
    device_->make_current();
    stream_ = device_->stream_create(StreamKind::non_blocking);
    for (int rank = 0; rank < ranks; ++rank) {
      const MemoryNeed need = payload.need(rank);
      const auto block = [&](std::uint64_t bytes) { return memory_.emplace_back(bytes / 8).data(); };
      arenas.push_back(
          {device_->allocate(Memory::device, need.device + 1), block(need.pinned), block(need.pageable)});
      payload.prepare(rank, *device_, stream_, arenas.back());
    }
  }
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  ~Prepared() {
    device_->make_current();
    for (const Payload::Arenas& one : arenas) device_->release(Memory::device, one.device);
  }

  [[nodiscard]] char* input(int rank, StepIndex step) const {
    return static_cast<char*>(const_cast<void*>(payload.buffers(rank, step, arenas.at(rank)).input));
  }
  [[nodiscard]] char* output(int rank, StepIndex step) const {
    return static_cast<char*>(payload.buffers(rank, step, arenas.at(rank)).output);
  }
  [[nodiscard]] std::vector<WrongData> wrong(int rank) const {
    device_->make_current();
    return payload.verify(rank, *device_, stream_, arenas.at(rank));
  }
  /// While nothing has run, these are all of the lines that are verified.
  [[nodiscard]] Lines wrong_lines(int rank) const {
    Lines lines;
    for (const WrongData& one : wrong(rank))
      lines.push_back(program.steps_of(rank)[one.step].line - kHeaderLines);
    return lines;
  }

  Program program;
  Payload payload;
  std::vector<Payload::Arenas> arenas;

 private:
  static constexpr const char* kHeader = "ranks 1..\nexpect undefined\ncomm other\nstream side\nrank all:\n";
  static constexpr std::uint32_t kHeaderLines = 5;
  std::vector<std::vector<std::uint64_t>> memory_;
  std::unique_ptr<Backend> backend_ = make_sim_backend({.sim_gpus = 1});
  std::unique_ptr<Device> device_ = backend_->open(0, 0);
  StreamHandle stream_{};
};

TEST(Payload, APutFillsTheBufferOfTheWaitThatItMeets) {
  const Prepared test(
      "window_register\nput to=next count=9\nwait_signal from=prev count=9\n"
      "all_reduce count=1 offset=rank verify=no\n");
  EXPECT_EQ(test.wrong_lines(1), Lines{3});
  std::memcpy(static_cast<char*>(test.arenas[1].device) + test.payload.destination(0, 1), test.input(0, 1),
              36);
  EXPECT_EQ(test.wrong_lines(1), Lines{});
  // The all-reduce is not symmetric, so the window ends before its buffers.
  EXPECT_TRUE(test.payload.window().symmetric);
  EXPECT_EQ(test.payload.window().bytes, test.input(0, 3) - static_cast<char*>(test.arenas[0].device));
}

TEST(Payload, EveryOutputIsPoisonedAndChecked) {
  const Prepared test(
      "all_reduce count=5\nall_reduce count=5 in_place=yes\nall_gather count=5 in_place=yes\n"
      "reduce_scatter count=5 offset=3\nbroadcast count=5 in_place=yes\nreduce count=5\nall_to_all count=5\n"
      "gather count=5 in_place=yes\nscatter count=5\ncopy_to_host memory=pinned\ncopy_to_host\n"
      "copy_on_device\ncopy_to_device\nall_reduce count=0\nall_reduce count=5 verify=no\n");
  EXPECT_EQ(test.wrong_lines(0), (Lines{1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13}));
  EXPECT_EQ(test.wrong_lines(1), (Lines{1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13}));
  EXPECT_EQ(test.wrong(0)[0].wrong, 5U);
  EXPECT_TRUE(test.wrong(0)[0].actual.ends_with("as before the step"));
  EXPECT_EQ(test.wrong(0)[2].index, 5U) << "its own block is there already";
}

TEST(Payload, BuffersOverlapAsNcclDefinesInPlace) {
  const Prepared test(
      "all_gather count=5 in_place=yes offset=1\nreduce_scatter count=5 in_place=yes\n"
      "scatter count=5 in_place=yes root=2\ngather count=5 in_place=yes root=2\nall_reduce count=5 "
      "in_place=yes\n",
      3);
  EXPECT_EQ(test.input(2, 0) - test.output(2, 0), 40);
  EXPECT_EQ((test.output(2, 0) - static_cast<char*>(test.arenas[2].device)) % 256, 4);
  EXPECT_EQ(test.output(1, 1) - test.input(1, 1), 20);
  EXPECT_EQ(test.output(2, 2) - test.input(2, 2), 40);
  EXPECT_EQ(test.input(2, 3) - test.output(2, 3), 40);
  EXPECT_EQ(test.input(2, 4), test.output(2, 4));
}

TEST(Payload, OnlyTheMatchingMessageIsRight) {
  const std::string steps = "rank 0:\nrepeat 2\nsend to=1 count=8\nend\nrank 1:\nrecv from=0 count=8\n";
  const Prepared test(steps);
  const Prepared earlier_case(steps, 2, 2);
  const auto wrong_after = [&](const char* message) {
    std::memcpy(test.output(1, 0), message, 32);
    return test.wrong(1).size();
  };
  EXPECT_EQ(wrong_after(test.input(0, 0)), 0U);
  EXPECT_EQ(wrong_after(test.input(0, 1)), 1U);
  EXPECT_EQ(wrong_after(earlier_case.input(0, 0)), 1U);
}

TEST(Payload, AWriteBehindTheOutputIsCaught) {
  const Prepared test("all_reduce count=0\ncopy_to_device count=3 type=int8\n");
  test.output(0, 0)[0] ^= 1;
  std::memcpy(test.output(0, 1), test.input(0, 1), 3);
  test.output(0, 1)[4] ^= 1;
  const auto wrong = test.wrong(0);
  ASSERT_EQ(wrong.size(), 2U);
  EXPECT_EQ(wrong[1].index, 4U);
  EXPECT_TRUE(wrong[1].expected.ends_with("past the end of the output"));
}

TEST(Payload, ACopyMadeTooEarlyIsWrong) {
  const Prepared test("copy_to_device count=4\ncopy_to_host stream=side\n");
  std::memcpy(test.output(0, 1), test.input(0, 1), 16);
  std::memcpy(test.output(0, 0), test.input(0, 0), 16);
  EXPECT_EQ(test.wrong_lines(0), Lines{2});
}

TEST(Payload, StepsWithOneNumberShareInputs) {
  const Prepared test(
      "all_reduce count=8 payload=1\nreduce_scatter count=4 payload=1\nall_reduce count=8 payload=2\n"
      "all_reduce count=8\nall_reduce count=8\n");
  EXPECT_EQ(std::memcmp(test.input(1, 0), test.input(1, 1), 32), 0);
  EXPECT_NE(std::memcmp(test.input(1, 0), test.input(0, 0), 32), 0);
  EXPECT_NE(std::memcmp(test.input(1, 0), test.input(1, 2), 32), 0);
  EXPECT_NE(std::memcmp(test.input(1, 3), test.input(1, 4), 32), 0);
}

TEST(Payload, UnverifiedStepsShareScratchUnlessAPeerChecks) {
  EXPECT_LT(Prepared("repeat 1000\nall_reduce size=1KiB verify=no\nend\n").payload.need(0).device, 4096U);
  const Prepared mixed("rank 0:\nsend to=1 count=8 verify=no\nrank 1:\nrecv from=0 count=8\n");
  std::memcpy(mixed.output(1, 0), mixed.input(0, 0), 32);
  EXPECT_TRUE(mixed.wrong(1).empty());
}

TEST(Payload, EqualBytesOfAnotherTypeAreChecked) {
  const Prepared test(
      "rank 0:\nsend to=1 count=24 type=int8\nrank 1:\nrecv from=0 count=3 type=float64 offset=1\n");
  EXPECT_EQ(test.wrong(1).size(), 1U);
  std::memcpy(test.output(1, 0), test.input(0, 0), 24);
  EXPECT_TRUE(test.wrong(1).empty());
  test.output(1, 0)[17] ^= 1;
  EXPECT_EQ(test.wrong(1).at(0).index, 2U);
}

TEST(Payload, AMismatchLeavesRoomForThePeersCount) {
  const Prepared test("rank 0:\nall_gather count=1\nrank 1:\nall_gather count=100000\n");
  const char* const end = static_cast<char*>(test.arenas[0].device) + test.payload.need(0).device;
  EXPECT_GE(end - test.output(0, 0), 800000);
  EXPECT_EQ(test.wrong(1).at(0).wrong, 200000U);
}

TEST(Payload, OnlyWorkThatAnAbortMayCutIsLeftOut) {
  const std::string work = "all_reduce count=1\n";
  EXPECT_EQ(Prepared(work + "stream_sync\n" + work + "copy_to_host\nall_reduce count=1 comm=other\n" +
                     "rank 1:\ncomm_abort\n")
                .wrong_lines(0),
            (Lines{1, 5}));
  EXPECT_EQ(Prepared(work + "stream_sync stream=side\ncomm_abort\n").wrong_lines(0), Lines{});
  EXPECT_EQ(Prepared(work + "event_record e\n" + work + "event_sync e\ncomm_abort\n").wrong_lines(0),
            Lines{1});
  EXPECT_EQ(Prepared(work + "comm_destroy\n").wrong_lines(0), Lines{1});
  const std::string watchdog = "rank all thread watchdog:\ncomm_abort\n";
  EXPECT_EQ(Prepared(work + "thread_start watchdog\nstream_sync\n" + watchdog).wrong_lines(0), Lines{});
  EXPECT_EQ(Prepared(work + "device_sync\nthread_start watchdog\n" + watchdog).wrong_lines(0), Lines{1});
}

TEST(Payload, ALongChainIsFollowedToItsSource) {
  const Prepared test("copy_to_device count=2\nrepeat 30000\ncopy_on_device\nend\n", 1);
  for (StepIndex step = 0; step <= 30000; ++step) std::memcpy(test.output(0, step), test.input(0, step), 8);
  EXPECT_TRUE(test.wrong(0).empty());
}

TEST(Payload, ACycleOfChainedStepsHasNoRightResult) {
  const Prepared test("recv from=prev count=4\nsend to=next count=4 input=previous\n");
  EXPECT_EQ(test.wrong_lines(0), Lines{1});
}

}  // namespace
}  // namespace scn
