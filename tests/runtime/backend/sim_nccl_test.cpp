#include "runtime/backend/sim_rig.hpp"

namespace scn::test {
namespace {

constexpr auto kRefused = CallError::Kind::refused;
constexpr std::uint64_t kPastTheBuffers = 100'003;

void wait_until_ready(const Rank& rank, CommHandle comm) {
  while (!rank->comm_ready(comm)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// For three ranks, root 1 and the inputs of Rank::call.
int expected_element(Op op, int rank, int count, int index) {
  if (op == Op::reduce_scatter) return 3000 + 3 * (rank * count + index);
  if (op == Op::broadcast) return 1000 + index;
  if (op == Op::all_gather || op == Op::gather) return 1000 * (index / count) + index % count;
  if (op == Op::all_to_all) return 1000 * (index / count) + rank * count + index % count;
  return op == Op::scatter ? 1000 + rank * count + index : 3000 + 3 * index;
}

TEST(SimNccl, EveryCollectiveGivesItsResultUnderAnySeed) {
  for (const std::uint64_t seed : {0, 1, 2}) {
    Rig(3, seed).on_every_rank([](const Rank& rank) {
      for (const Operation& entry : operations()) {
        if (!is_collective(entry.op)) continue;
        for (const int count : {1, 2, static_cast<int>(kPastTheBuffers)}) {
          const auto output = rank.call(step_of(entry.op, count, 1));
          rank.sync();
          int index = 0;
          const auto is_right = [&](int value) {
            return value == expected_element(entry.op, rank.number, count, index++);
          };
          EXPECT_TRUE(std::all_of(output.begin(), output.end(), is_right)) << entry.name << " of " << count;
        }
      }
    });
  }
}

TEST(SimNccl, ReducesEveryTypeWithEveryOperatorInPlace) {
  Rig(3).on_every_rank([](const Rank& rank) {
    Step step = step_of(Op::all_reduce, 1001);
    void* buffer = rank->allocate(Memory::device, step.count * 8);
    for (std::size_t choice = 0; choice < 60; ++choice) {
      step.type = static_cast<DataType>(choice / 5);
      step.reduction = static_cast<Reduction>(choice % 5);
      const Region input{buffer, step.count,
                         input_pattern(step.type, step.reduction, 3, rank.number, choice)};
      const Region result{buffer, step.count, reduced_pattern(step.type, step.reduction, 3, choice)};
      rank->fill({&input, 1}, rank.main);
      EXPECT_FALSE(rank->verify({&result, 1}, rank.main).empty());
      rank->transfer(step, buffer, buffer, rank.world, rank.main);
      EXPECT_TRUE(rank->verify({&result, 1}, rank.main).empty()) << choice;
    }
  });
}

TEST(SimNccl, FirstUseBlocksTheHostAndLaterUseDoesNot) {
  const Rig rig(2);
  const auto send = [&] { rig[0].call(step_of(Op::send, 1, 1)); };
  const auto reduce = [&](std::size_t rank) { rig[rank].call(step_of(Op::all_reduce, 1)); };
  EXPECT_TRUE(blocks_until([&] { reduce(0); }, [&] { reduce(1); }));
  EXPECT_TRUE(blocks_until(send, [&] { rig[1].call(step_of(Op::recv, 1, 0)); }));
  send();
  reduce(0);
  EXPECT_TRUE(blocks_until([&] { rig[0].sync(); }, [&] { reduce(1); }));
}

TEST(SimNccl, AColdGroupedPairCannotMeetALoneCall) {
  const Rig rig(2);
  std::atomic<int> failures = 0;
  rig.on_every_rank([&](const Rank& rank) {
    const auto error = error_of([&] {
      rank->group_start();
      rank.call(step_of(Op::send, 1, 1 - rank.number));
      if (rank.number == 0) rank.call(step_of(Op::recv, 1, 1));
      rank->group_end();
    });
    // The other rank may be waiting for this one.
    if (error && failures++ == 0) rig[1 - rank.number]->comm_abort(rig[1 - rank.number].world);
  });
  EXPECT_GT(failures, 0);
}

TEST(SimNccl, BuffersEightSmallSendsButNoLargeOne) {
  const Rig rig(2);
  rig.warm_up();
  for (int sent = 0; sent < 8; ++sent) rig[0].call(step_of(Op::send, 1, 1));
  rig[0].sync();
  rig[0].call(step_of(Op::send, 0, 1));
  EXPECT_TRUE(blocks_until([&] { rig[0].sync(); }, [&] { rig[1].call(step_of(Op::recv, 1, 0)); }));
  rig[1].call(step_of(Op::send, kPastTheBuffers, 0));
  EXPECT_TRUE(
      blocks_until([&] { rig[1].sync(); }, [&] { rig[0].call(step_of(Op::recv, kPastTheBuffers, 1)); }));
}

TEST(SimNccl, LaunchesOnOneCommunicatorKeepTheirOrderAcrossStreams) {
  const Rig rig(2);
  rig.warm_up();
  const StreamHandle side = rig[0]->stream_create(StreamKind::non_blocking);
  rig[0].call(step_of(Op::recv, 1, 1));
  rig[0].call(step_of(Op::send, 1, 1), side);
  EXPECT_TRUE(
      blocks_until([&] { rig[0]->stream_sync(side); }, [&] { rig[1].call(step_of(Op::send, 1, 0)); }));
}

TEST(SimNccl, MismatchedCallsStayInsideTheirBuffers) {
  const Rig rig(2);
  rig.warm_up();
  const auto guarded = rig[1].numbers(8);
  rig[0].call(step_of(Op::send, 8, 1));
  rig[1]->transfer(step_of(Op::recv, 3, 0), nullptr, guarded.data(), rig[1].world, rig[1].main);
  rig[1].sync();
  EXPECT_EQ(std::vector(guarded.begin(), guarded.end()), (std::vector{0, 1, 2, -1, -1, -1, -1, -1}));

  rig[0].call(step_of(Op::all_reduce, 5));
  rig[1].call(step_of(Op::all_reduce, 4 * kPastTheBuffers));
  EXPECT_TRUE(blocks_until([&] { rig[1].sync(); }, [&] { rig[1]->comm_abort(rig[1].world); }));
}

TEST(SimNccl, RefusesWhatNcclRefuses) {
  const Rig rig(2);
  const Rank& rank = rig[0];
  EXPECT_EQ(error_of([&] { rank.call(step_of(Op::broadcast, 1, 2)); }), kRefused);
  EXPECT_EQ(error_of([&] { rank.call(step_of(Op::recv, 1, -1)); }), kRefused);
  EXPECT_EQ(error_of([&] { rank.call(step_of(Op::send, 1, 0)); }), kRefused);
  EXPECT_EQ(error_of([&] { rank->group_end(); }), kRefused);
  EXPECT_EQ(error_of([&] { rank->comm_shrink(rank.world, std::array{0}, false); }), kRefused);

  rank->group_start();
  rank.call(step_of(Op::all_reduce, 1));
  EXPECT_EQ(error_of([&] { rank.call(step_of(Op::send, 1, 7)); }), kRefused);
  EXPECT_EQ(error_of([&] { rank->group_end(); }), kRefused);

  rank->group_start();
  rank.call(step_of(Op::send, 2, 0));
  const auto received = rank.call(step_of(Op::recv, 2, 0));
  rank->group_end();
  rank->comm_finalize(rank.world);
  EXPECT_EQ(received[1], 1);
  EXPECT_EQ(error_of([&] { rank->comm_finalize(rank.world); }), kRefused);
}

TEST(SimNccl, NonBlockingCallsReturnAtOnceAndMustBePolled) {
  const Rig rig(2);
  const UniqueId id = rig[0]->unique_id();
  const CommHandle first = rig[0]->comm_init({id}, 2, 0, false, {});
  EXPECT_FALSE(rig[0]->comm_ready(first));
  EXPECT_EQ(error_of([&] { rig[0].call(step_of(Op::all_reduce, 1), {}, first); }), kRefused);
  const CommHandle second = rig[1]->comm_init({id}, 2, 1, true, {});
  wait_until_ready(rig[0], first);
  const auto sum = rig[0].call(step_of(Op::all_reduce, 1), {}, first);
  EXPECT_FALSE(rig[0]->comm_ready(first));
  rig[1].call(step_of(Op::all_reduce, 1), {}, second);
  wait_until_ready(rig[0], first);
  rig[0].sync();
  EXPECT_EQ(sum[0], 1000);
  rig[0]->comm_abort(rig[0]->comm_init({rig[0]->unique_id()}, 2, 0, false, {}));
}

TEST(SimNccl, SplitOrdersByKeyAndShrinkNeedsOnlySurvivors) {
  Rig(3).on_every_rank([](const Rank& rank) {
    const CommHandle part = rank->comm_split(rank.world, rank.number == 1 ? -1 : 5, -rank.number);
    if (rank.number == 1) {
      EXPECT_EQ(part, CommHandle::none);
      return;
    }
    const auto gathered = rank.call(step_of(Op::all_gather, 1), {}, part);
    rank.sync();
    EXPECT_EQ(std::vector(gathered.begin(), gathered.end()), (std::vector{2000, 0, -1}));
  });
  const Rig rig(3);
  rig.warm_up();
  rig.on_every_rank([](const Rank& rank) {
    if (rank.number == 1) return;
    rank.call(step_of(Op::all_reduce, 1));
    const auto sum =
        rank.call(step_of(Op::all_reduce, 1), {}, rank->comm_shrink(rank.world, std::array{1}, true));
    rank.sync();
    EXPECT_EQ(sum[0], 2000);
  });
}

TEST(SimNccl, DestroyWaitsForTheGraphThatCapturedIt) {
  const Rig rig(2);
  std::array<GraphHandle, 2> graphs{};
  rig.on_every_rank([&](const Rank& rank) {
    const auto buffer = rank.numbers(1);
    rank->capture_begin(rank.main);
    rank->transfer(step_of(Op::all_reduce, 1), buffer.data(), buffer.data(), rank.world, rank.main);
    const GraphHandle graph = graphs.at(rank.number) = rank->capture_end(rank.main);
    for (int launch = 0; launch < 3; ++launch) rank->graph_launch(graph, rank.main);
    rank.sync();
    EXPECT_EQ(buffer[0], -8);
  });
  EXPECT_TRUE(
      blocks_until([&] { rig[0]->comm_destroy(rig[0].world); }, [&] { rig[0]->graph_destroy(graphs[0]); }));
}

TEST(SimNccl, InitFailsWhenCallersDisagreeOnTheRanks) {
  const Rig rig(2);
  const UniqueId id = rig[0]->unique_id();
  rig.on_every_rank([&](const Rank& rank) {
    EXPECT_EQ(error_of([&] { rank->comm_init({id}, 2, 0, true, {}); }), CallError::Kind::failed);
  });
}

/// Run by the next test in two processes; alone it is a world of one.
TEST(SimNccl, JoinsByCommId) {
  const char* given = std::getenv("SIM_TEST_RANK");
  const auto backend = make_sim_backend({});
  const int number = given == nullptr ? 0 : std::stoi(given);
  Rank rank{backend->open(number, 0), number, given == nullptr ? 1 : 2};
  rank.main = rank->stream_create(StreamKind::non_blocking);
  for (int round = 0; round < 20; ++round) {
    rank.world = rank->comm_init({rank->unique_id()}, rank.ranks, number, true, {});
    const auto sum = rank.call(step_of(Op::all_reduce, kPastTheBuffers));
    rank->comm_destroy(rank.world);
    EXPECT_EQ(sum[7], rank.ranks == 1 ? 7 : 1014);
  }
}

TEST(SimNccl, ProcessesMeetAgainAndAgainUnderOneCommId) {
  const std::string command = strformat(
      "export NCCL_COMM_ID=127.0.0.1:{0}; run() {{ SIM_TEST_RANK=$1 /proc/{0}/exe "
      "--gtest_filter=SimNccl.JoinsByCommId >/dev/null; }}; run 0 & run 1 && wait $!",
      ::getpid());
  EXPECT_EQ(std::system(command.c_str()), 0);
}

}  // namespace
}  // namespace scn::test
