#include <gtest/gtest.h>

#include "scenarios/language/print.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/support/encoding.hpp"

namespace scn {
namespace {

Program program_of(const std::string& text, int ranks = 4) {
  return expand(case_from_text("t.scn", text), ranks);
}

std::string steps_of(const Program& program, int rank) {
  std::vector<std::string> lines;
  for (const Step& step : program.steps_of(rank)) {
    if (step.op != Op::finish) lines.push_back(describe(program, step));
  }
  return join(lines, "; ");
}

std::string all_steps(const Program& program) {
  std::string text;
  for (int rank = 0; rank < program.ranks(); ++rank) text += steps_of(program, rank) + '\n';
  return text;
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(Language, BlocksAppendInFileOrder) {
  const Program program =
      program_of("ranks 2..8\nrank 1..:\nbarrier\nrank even:\nfree\nrank last,0:\nmalloc\nrank 6:\nfree");
  EXPECT_EQ(all_steps(program), "free; malloc\nbarrier\nbarrier; free\nbarrier; malloc\n");
}

TEST(Language, TakesCallsAsPastedFromC) {
  const Program program = program_of(
      "ranks 2\ncomm c ranks=1, 0, blocking=yes\nrank 0:\nncclGroupStart();\n"
      "ncclAllReduce count=4 , type = ncclHalf,op=max, comm=c\nncclGroupEnd()\nsleep 5 \u00b5s");
  EXPECT_EQ(program.comms[1].members(), (std::vector{1, 0}));
  EXPECT_EQ(steps_of(program, 0),
            "group_start; all_reduce count=4 type=float16 op=max comm=c; group_end; sleep 5us");
}

TEST(Language, RanksAreClamped) {
  EXPECT_EQ(program_of("ranks 2..3", 8).ranks(), 3);
  EXPECT_EQ(program_of("ranks 2..", 1).ranks(), 2);
  EXPECT_EQ(program_of("ranks 2..", 100).ranks(), 100);
}

TEST(Language, PeersAreRanksOfTheStepsCommunicator) {
  const Program program = program_of(
      "ranks 4\ncomm c ranks=3,1,0\nrank 1:\nsend to=next comm=c count=ranks\nrecv from=rank-3 "
      "size=(rank+1)*1KiB type=int64");
  EXPECT_EQ(steps_of(program, 1), "send count=3 to=2 comm=c; recv count=256 type=int64 from=2");
}

TEST(Language, LoopsBindVariables) {
  const Program program = program_of(
      "ranks 3\nparam n=2\nrank 1:\nfor p in others\nfor o in 1..$p\nsend to=$p count=${o}*$n\nend\nend\n"
      "for op in free,malloc\nrepeat $n\n$op\nend\nend");
  EXPECT_EQ(steps_of(program, 1), "send count=2 to=2; send count=4 to=2; free; free; malloc; malloc");
}

TEST(Language, SplitsFormByColourAndKeyAtEveryLevel) {
  const Program program = program_of(
      "ranks 8\nrank all:\ncomm_split half color=rank%2 key=-rank\ncomm_split pair comm=half color=rank/2\n"
      "send to=next comm=pair count=ranks");
  const Step& send = program.steps_of(6)[2];
  EXPECT_EQ(program.comms[program.steps_of(6)[0].object].members(), (std::vector{6, 4, 2, 0}));
  EXPECT_EQ(program.comms[send.comm].members(), (std::vector{6, 4}));
  EXPECT_EQ(send.count, 2U);
  EXPECT_EQ(send.peer, 1);
}

TEST(Language, ShrinkKeepsTheOthers) {
  const Program program =
      program_of("ranks 4\nrank 0,2..:\ncomm_shrink rest exclude=1\nall_reduce comm=rest count=1");
  EXPECT_EQ(program.comms[program.steps_of(3)[1].comm].members(), (std::vector{0, 2, 3}));
}

TEST(Language, HelperStepsFollowTheirStartAndHaveTheirOwnPerThreadStream) {
  const Program program = program_of(
      "ranks 1\nrank 0:\nthread_start t\nkernel 1ms stream=per_thread\nrank 0 thread t:\nkernel 2ms "
      "stream=per_thread");
  const auto& steps = program.steps_of(0);
  ASSERT_EQ(steps.size(), 5U);
  EXPECT_EQ(steps[1].thread, 1);
  EXPECT_EQ(steps[2].op, Op::finish);
  EXPECT_NE(steps[1].stream, steps[3].stream);
}

TEST(Language, VariantsAndMatricesMultiply) {
  const auto scenario =
      parse_scenario("s", "s.scn",
                     "# Why.\nranks 2\nexpect hang\nmatrix algo=Ring,Tree\nenv nccl_algo=$algo\nvariant a\n"
                     "variant b expect ok\n[b] expect may-hang nccl>=2.30\n[b] ranks 3\n[b] tags Quick\n"
                     "source https://example.org/a#b  # c");
  const auto cases = cases_of(scenario);
  ASSERT_EQ(cases.size(), 4U);
  EXPECT_EQ(scenario->story, "Why.");
  EXPECT_EQ(cases[0].expect.on(23000), Verdict::hang);
  EXPECT_EQ(cases[3].name(), "s:b[algo=Tree]");
  EXPECT_EQ(cases[3].environment.at("NCCL_ALGO"), "Tree");
  EXPECT_EQ(cases[3].expect.on(22999), Verdict::ok);
  EXPECT_EQ(cases[3].expect.on(23000), Verdict::may_hang);
  EXPECT_EQ(cases[3].min_ranks, 3);
  EXPECT_TRUE(cases[3].has_tag("quick") && !cases[0].has_tag("quick"));
  EXPECT_EQ(cases[0].sources, std::vector<std::string>{"https://example.org/a#b"});
  EXPECT_EQ(cases_of(scenario, {{"algo", "PAT"}}).size(), 2U);
}

TEST(Language, FilesAsPeopleSaveThemMeanTheSame) {
  const std::string clean =
      all_steps(program_of("ranks 2..4\nvariant a\nvariant b\nstream s\nrank 0,1..:\n[a,b] all_reduce "
                           "size=64MiB type=float16 op=max stream=s\nsleep 5ms\nstream_sync"));
  const std::string typed =
      "\xef\xbb\xbfRANKS\t2 .. 4\r\nVariant A\r\nvariant b\r\nStream S # side\r\nRank\u00a00 , 1 .. :\r\n"
      "[ A , b ]ncclAllReduce size = 64 M\u00a0Type=ncclHalf op= ncclMax STREAM =s#x\r\nsleep 5 "
      "MS\r\ncudaStreamSynchronize";
  EXPECT_EQ(all_steps(program_of(decode_text(typed, "t"))), clean);
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string("ranks 1\r\nrank 0:\r\nfree\r\n")) utf16 += {c, '\0'};
  EXPECT_EQ(all_steps(program_of(decode_text(utf16, "t"))), "free\n");
}

TEST(Language, IsolationFollowsFromTheSteps) {
  const auto isolation = [](const std::string& steps) {
    const Case the_case = case_from_text("t", "ranks 2\nrank all:\n" + steps);
    return isolation_of(the_case, expand(the_case, 2));
  };
  EXPECT_EQ(isolation("warm_up\nall_reduce count=1"), Isolation::none);
  EXPECT_EQ(isolation("all_reduce count=1"), Isolation::comms);
  EXPECT_EQ(isolation("warm_up\ncomm_destroy"), Isolation::comms);
  EXPECT_EQ(isolation("warm_up\nlazy_kernel"), Isolation::process);
}

TEST(Language, ErrorsGiveThePlaceAndTheCause) {
  const std::string block = "ranks 2\nrank all:\n";
  std::string deep = block;
  for (int i = 0; i < 17; ++i) deep += "repeat 1\n";
  std::string tags = "ranks 2\ntags";
  for (int i = 0; i < 65; ++i) tags += strformat(" t{}", i);
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "t.scn: no scenario"},
      {"rank 0:\nfree", "t.scn:1:1: the file needs a line such as `ranks 2`"},
      {"ranks 2\nfree", "t.scn:2:1: a step needs a block"},
      {"ranks = 2", "t.scn:1:7: the value follows `ranks` after a space alone"},
      {block + "all_reduce count=1 // why", "t.scn:3:20: a comment starts with '#'"},
      {block + "repeat 2:\nend", "a loop takes no ':'"},
      {"ranks 2\nranks 3", "t.scn:2:1: `ranks` is stated twice"},
      {"ranks 131073", "t.scn:1:7: 131073 ranks is outside"},
      {"ranks 2\nrank 2:", "t.scn:2:6: there is no rank 2"},
      {"ranks 4\nrank 3-1:", "is ambiguous"},
      {"ranks 2\nexpect hnag", "did you mean 'hang'?"},
      {"ranks 2\nenv LD_PRELOAD=x", "only NCCL_* and CUDA_*"},
      {"ranks 2\nenv NCCL_NET_PLUGIN=x", "cannot name a file"},
      {"ranks 2\nenv NCCL_NET=/tmp/x", "may hold only"},
      {block + "  all_redcue count=1",
       "t.scn:3:3: unknown step or directive 'all_redcue'; did you mean 'all_reduce'?"},
      {block + "all_reduce cuont=1", "did you mean 'count'?"},
      {block + "all_reduce", "needs count= or size="},
      {block + "all_reduce size=64", "t.scn:3:12: size=64 needs a unit"},
      {block + "all_reduce size=64MB", "powers of 1000 or of 1024"},
      {block + "all_reduce size=6B", "not a whole number of float32"},
      {block + "all_reduce count=1,024", "comma"},
      {block + "all_reduce count=1 count=2", "given twice"},
      {block + "all_reduce count=1T*1T", "too large"},
      {block + "all_reduce count=-1", "outside the limits"},
      {block + "all_reduce count=1/rank", "division by 0"},
      {block + "all_reduce count=1 comm=wrold", "did you mean 'world'?"},
      {block + "all_reduce count=$n", "defines '$n'"},
      {block + "broadcast count=1 root=2", "there is no rank 2 in communicator"},
      {block + "stream_sync stream=mian", "did you mean 'main'?"},
      {block + "sleep 5", "needs a unit"},
      {block + "[x] free", "t.scn:3:2: no variant 'x'"},
      {block + "repeat 2\nfree", "`repeat` without `end`"},
      {block + "group_start", "group_start without group_end"},
      {block + "cudaMemcpyAsync", "direction"},
      {block + "comm_destroy\nall_reduce count=1", "after closing"},
      {block + "comm_finalize\ncomm_finalize", "after closing"},
      {block + "comm_split c color=none\nall_reduce count=1 comm=c", "left out of 'c'"},
      {block + "rank 0 thread t:\nfree", "no `thread_start t`"},
      {block + "repeat 1T\nrepeat 1T\nfree\nend\nend", "over the limit of 8000000 steps"},
      {block + "repeat 1T\nend", "over the limit of 8000000 steps"},
      {block + "for i in 1..4M\nrepeat $i\nfree\nend\nend", "over the limit of 8000000 steps"},
      {deep, "16 nested loops"},
      {"ranks 2\n" + repeated("rank " + repeated("0,", 30'000) + "0:\n", 40),
       "over the limit of 1000000 words"},
      {"matrix n=1," + repeated("0", 60'000) + "\n" + block + repeated("all_reduce count=$n\n", 200),
       "200 uses of variables"},
      {block + "for n in " + repeated("0", 65) + "\nend", "over the limit of 64 characters"},
      {tags, "over the limit of 64 tags"},
      {block + std::string(70'000, 'x'), "the line is over the limit"},
  };
  for (const auto& [text, message] : faults) {
    try {
      expand(cases_of(parse_scenario("t.scn", "t.scn", text)).front(), 4);
      ADD_FAILURE() << "accepted: " << text;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(message), std::string::npos)
          << error.what() << "\nlacks: " << message;
    }
  }
}

TEST(Print, FoldsRanksAndRepeats) {
  const Program program = program_of(
      "ranks 4\ncomm unused\nrank all:\nrepeat 5\nsend to=next count=1\nrecv from=prev "
      "count=1\nend\nstream_sync");
  EXPECT_EQ(print_scenario(program, {Verdict::may_hang, "Why\nnot."}),
            "# Why\n# not.\nranks 4\nexpect may-hang\n\nrank all:\n  repeat 5\n    send count=1 to=next\n"
            "    recv count=1 from=prev\n  end\n  stream_sync\n");
}

TEST(Print, ReadsBackAsTheSameProgram) {
  const Program program = program_of(
      "ranks 4\ncomm c ranks=2,0 init=manual blocking=no\nstream s blocking\nenv NCCL_ALGO=Ring\nrank "
      "0,2:\ncomm_init c\n"
      "comm_poll c timeout=1s\nrank all:\ncomm_split h color=rank%2 key=-rank\nthread_start t\ncapture_begin "
      "g stream=s\n"
      "reduce count=3 root=1 comm=h op=avg type=int8 in_place=yes stream=s "
      "offset=1\ncapture_end\ngraph_launch g\n"
      "copy_to_device count=7 memory=pinned blocking=yes\ngraph_destroy g\nrank 1..:\ncomm_shrink r "
      "exclude=0 abort=yes\n"
      "rank all thread t:\nflag_set f by=host\nkernel 1500us stream=per_thread");
  const Program again = program_of(print_scenario(program, {}));
  EXPECT_EQ(all_steps(again), all_steps(program));
  EXPECT_EQ(again.environment, program.environment);
  ASSERT_EQ(again.comms.size(), program.comms.size());
  for (std::size_t id = 0; id < program.comms.size(); ++id) {
    EXPECT_EQ(again.comms[id].members(), program.comms[id].members());
    EXPECT_EQ(again.comms[id].blocking, program.comms[id].blocking);
  }
}

TEST(Print, ForeignTextStaysText) {
  Program program = program_of("ranks 2\ncomm c\nrank all:\nall_reduce count=1 comm=c");
  program.comms[1].name = "x\nfree";
  program.environment["NCCL_DEBUG_FILE"] = "/a\nfree";
  PrintOptions options{Verdict::ok, "a\rfree"};
  options.note = [](int, StepIndex) { return "b\nfree"; };
  const Program again = program_of(decode_text(print_scenario(program, options), "t"));
  EXPECT_EQ(steps_of(again, 0), "all_reduce count=1 comm=comm");
  EXPECT_TRUE(again.environment.empty());
}

}  // namespace
}  // namespace scn
