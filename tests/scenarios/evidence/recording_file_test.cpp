#include <gtest/gtest.h>

#include <random>

#include "scenarios/evidence/memory_file.hpp"
#include "scenarios/evidence/recording/recorded_run.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"
#include "scenarios/program/matching.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::recording {
namespace {

using evidence::analyze;
using evidence::JobDiagnosis;

/// Files of version 1, which `watch` saved from the stand-in job, in the order of their ranks. Every later
/// reader must open them as they are.
std::vector<std::string> sample(std::string_view name) {
  std::vector<std::string> files(4);
  for (int rank = 0; rank < 4; ++rank)
    files[rank] =
        read_file(strformat("tests/scenarios/evidence/samples/{}-recordings/{}.rec", name, rank), 1U << 20U);
  return files;
}

JobDiagnosis analyze_files(const std::vector<std::string>& files) {
  evidence::Evidence all;
  for (std::size_t index = 0; index < files.size(); ++index)
    add_bytes(all, strformat("{}.rec", index), files[index]);
  return analyze(std::move(all).traces());
}

/// Applies `change` to the recording of each rank.
template <class Change>
JobDiagnosis analyze_changed(std::string_view name, Change change) {
  std::vector<std::string> files = sample(name);
  for (std::string& file : files) {
    Recording one = parse_recording("", file);
    change(one);
    file = serialise(one);
  }
  return analyze_files(files);
}

TEST(RecordingFile, Version1Opens) {
  const JobDiagnosis absent = analyze_files(sample("absent"));
  EXPECT_EQ(absent.verdict, JobVerdict::absent_rank);
  EXPECT_EQ(absent.diagnosis.culprits, std::vector{2});
  EXPECT_TRUE(contains(absent.diagnosis.explanation, "in its own code"));
  const JobDiagnosis cycle = analyze_files(sample("cycle"));
  EXPECT_EQ(cycle.verdict, JobVerdict::cycle);
  EXPECT_EQ(cycle.diagnosis.culprits, std::vector{2});
  EXPECT_TRUE(cycle.certain);
}

TEST(RecordingFile, Version1KeepsTheFieldsThatHaveMoved) {
  // In version 1 these are a byte each, from byte 54 of a record.
  std::string file = sample("absent")[0];
  const Header header = parse_recording("", file).header;
  file.replace(header.threads.offset + 54, 10,
               {static_cast<char>(CallKind::reduce), 9, 3, 1, 0, 1, 0, 1, 0, 1});
  const Record call = parse_recording("", serialise(parse_recording("", file))).threads.at(0).call;
  EXPECT_EQ(call.kind, CallKind::reduce);
  EXPECT_EQ((std::vector<int>{call.type, call.reduction, call.joined, call.replayed, call.unordered,
                              call.pageable, call.blocking, call.shared, call.failed}),
            (std::vector{9, 3, 1, 0, 1, 0, 1, 0, 1}));
  EXPECT_EQ(call.stack, kNone);
}

TEST(RecordingFile, DigestsAgreeJustWhereSignaturesDo) {
  std::vector<Record> calls;
  for (int kind = 0; is_transfer(CallKind(kind)); ++kind) {
    for (int variant = 0; variant < 12 * 8; ++variant) {
      const bool names_rank =
          operation(op_of(CallKind(kind))).takes(Option::root) || kind >= static_cast<int>(CallKind::send);
      calls.push_back({.count = 4U << (variant & 1),
                       .peer = names_rank ? variant >> 1 & 1 : 0,
                       .kind = CallKind(kind),
                       .type = static_cast<std::uint8_t>(variant / 8),
                       .reduction = static_cast<std::uint8_t>(variant >> 2 & 1)});
    }
  }
  std::map<Signature, std::uint64_t> digests;
  std::set<std::uint64_t> distinct;
  for (Record& call : calls) {
    const std::uint64_t digest = digest_of(call);
    EXPECT_EQ(digests.try_emplace(Signature::of(transfer_of(call)), digest).first->second, digest);
    distinct.insert(digest);
    ++call.turn;
    EXPECT_NE(digest_of(call), digest);
  }
  EXPECT_EQ(distinct.size(), digests.size());
}

TEST(RecordingFile, ASightingSurvivesACopyAndItsDamageHidesNoWait) {
  Recording one = parse_recording("", sample("absent")[2]);
  const CallStack stack{{"step", "/src/tr\"ain.py", 12}};
  one.sighting.threads.push_back({.child = 7, .stack = stack, .exception = "KeyError"});
  std::string file = serialise(one);
  EXPECT_EQ(parse_recording("", file).sighting.threads.at(0).stack, stack);
  file.pop_back();
  EXPECT_FALSE(parse_recording("", file).sighting.failure.empty());
  EXPECT_EQ(parse_recording("", file).records.size(), one.records.size());
}

TEST(RecordingFile, ACopyLosesNothing) {
  const auto bytes_of = [](const auto& entries) {
    return std::string(reinterpret_cast<const char*>(entries.data()), std::span(entries).size_bytes());
  };
  for (const std::string& file : sample("cycle")) {
    const std::string copy = serialise(parse_recording("", file));
    const Recording read = parse_recording("", copy);
    EXPECT_TRUE(serialise(read) == copy);
    // The entries that have not changed since version 1 are in the old file, byte for byte.
    for (const std::string& table : {bytes_of(read.streams), bytes_of(read.modules), bytes_of(read.names)})
      EXPECT_TRUE(!table.empty() && contains(file, table));
    EXPECT_EQ(read.records.size(), parse_recording("", file).header.ring.count);
  }
  EXPECT_EQ(format_analysis(analyze_changed("cycle", [](Recording& /*one*/) {})),
            format_analysis(analyze_files(sample("cycle"))));
}

TEST(RecordingFile, AFieldThatALaterRecorderAddsIsSkipped) {
  std::vector<std::string> files = sample("absent");
  for (std::string& file : files) {
    const Recording one = parse_recording("", file);
    file = serialise(one);
    Header header = parse_recording("", file).header;
    header.sizes.thread += 8;
    header.threads.offset = file.size();
    for (const Thread& thread : one.threads)
      file.append(reinterpret_cast<const char*>(&thread), sizeof thread).append(8, '\xff');
    file.replace(0, sizeof header, reinterpret_cast<const char*>(&header), sizeof header);
  }
  EXPECT_EQ(format_analysis(analyze_files(files)), format_analysis(analyze_files(sample("absent"))));
}

TEST(RecordingFile, CommunicatorsAreReadInTheOrderMade) {
  Recording one = parse_recording("", sample("absent")[0]);
  one.comms.insert(one.comms.begin(), {.id = 7, .parent = 1, .origin = CallKind::comm_split, .number = 1});
  for (CallCount& sequence : one.sequences) sequence.comm = 1;
  for (Record& record : one.records) record.comm = record.comm == kNone ? kNone : 1;
  const Recording read = parse_recording("", serialise(one));
  EXPECT_EQ(read.comms.at(1).id, 7U);
  EXPECT_EQ(read.comms.at(1).parent, 0);
  EXPECT_EQ(read.sequences.at(0).comm, 0);
  EXPECT_EQ(std::ranges::find(read.records, CallKind::all_reduce, &Record::kind)->comm, 0);
}

TEST(RecordingFile, StaleMarksMakeNoCulprit) {
  const JobDiagnosis result =
      analyze_changed("cycle", [](Recording& one) { one.header.marks_are_stale = 1; });
  EXPECT_TRUE(result.diagnosis.culprits.empty());
  EXPECT_FALSE(result.certain);
  EXPECT_TRUE(contains(format_analysis(result), "could not ask CUDA"));
}

TEST(RecordingFile, NcclsKernelsWithoutACommunicatorAreExplained) {
  Recording one = parse_recording("", sample("absent")[0]);
  one.names.push_back({"_Z21ncclDevKernel_Genericv"});
  EXPECT_EQ(one.why_nccl_is_hidden(), "");
  one.comms.clear();
  EXPECT_TRUE(contains(one.why_nccl_is_hidden(), "linked statically"));
  one.modules.push_back({.path = {"/opt/nccl/libnccl.so.2.30.7"}});
  EXPECT_TRUE(contains(one.why_nccl_is_hidden(), "LD_PRELOAD"));
}

TEST(RecordingFile, ANewerVersionIsNamed) {
  std::vector<std::string> files = sample("absent");
  files[2][offsetof(Header, version)] = kVersion + 1;
  const JobDiagnosis result = analyze_files(files);
  EXPECT_TRUE(result.diagnosis.culprits.empty());
  EXPECT_TRUE(contains(format_analysis(result), strformat("version {}", kVersion + 1)));
}

TEST(RecordingFile, ACutFileBlamesNoOtherRank) {
  for (const auto& [name, guilty] : {std::pair("absent", std::vector{2}), {"cycle", {2, 3}}}) {
    const std::vector<std::string> whole = sample(name);
    for (const int rank : {1, 2}) {
      // The step is no multiple of a record's size, so most cuts fall inside one.
      for (std::size_t size = 0; size < whole[rank].size(); size += 211) {
        std::vector<std::string> files = whole;
        files[rank].resize(size);
        EXPECT_TRUE(std::ranges::includes(guilty, analyze_files(files).diagnosis.culprits))
            << name << ", rank " << rank << ", " << size << " bytes";
      }
    }
  }
}

TEST(RecordingFile, ATurnThatFallsEndsAHistory) {
  const JobDiagnosis result = analyze_changed("cycle", [](Recording& one) {
    for (Record& record : one.records) {
      if (is_transfer(record.kind) && record.turn == 2) record.turn = 0;
    }
  });
  for (const RankHistory& rank : result.trace->history.ranks) {
    std::map<Sequence, std::uint64_t> next;
    EXPECT_FALSE(rank.calls.empty());
    for (const PastCall& call : rank.calls)
      EXPECT_GE(call.turn,
                std::exchange(next[sequence_of(result.trace->program, call.step).value()], call.turn + 1));
  }
}

TEST(RecordingFile, MarksMayWrapRound) {
  const JobDiagnosis result = analyze_changed("cycle", [](Recording& one) {
    const std::uint32_t shift = std::ranges::max(one.streams, {}, &Stream::issued).issued;
    for (Record& record : one.records) record.mark -= shift;
    for (Stream& stream : one.streams) {
      stream.issued -= shift;
      stream.reached -= shift;
      one.header.stamp.progress += stream.reached;
      one.header.stamp.progress -= stream.reached + shift;
    }
  });
  EXPECT_EQ(result.diagnosis.culprits, std::vector{2});
}

TEST(RecordingFile, ARecorderThatStoppedMakesNoCulprit) {
  const JobDiagnosis result = analyze_changed("absent", [](Recording& one) {
    if (one.header.launcher_rank == 2) one.header.stopped = {"no room"};
  });
  EXPECT_TRUE(result.diagnosis.culprits.empty());
  EXPECT_EQ(result.diagnosis.suspects, std::vector{2});
  EXPECT_TRUE(contains(format_analysis(result), "no room"));
}

TEST(RecordingFile, ASignalThatWasSentAndNeverCameIsNotHeldAgainstItsWaiter) {
  const auto analyze_with = [](std::uint64_t signals_sent) {
    return analyze_changed("absent", [&](Recording& one) {
      if (one.header.launcher_rank == 2)
        one.sequences.push_back({signals_sent, 0, 0, CallCount::Kind::signal});
      const auto oldest = std::ranges::find_if(one.records, [&](const Record& record) {
        return is_transfer(record.kind) && !one.has_finished(record);
      });
      if (one.header.launcher_rank != 0) return;
      oldest->kind = CallKind::wait_signal;
      oldest->peer = 2;
      oldest->turn = 5;
      oldest->count = 2;
    });
  };
  EXPECT_EQ(analyze_with(6).diagnosis.culprits, std::vector{2});
  EXPECT_TRUE(std::ranges::includes(std::vector{2}, analyze_with(7).diagnosis.culprits));
  EXPECT_TRUE(
      contains(format_analysis(analyze_with(7)), "rank 0: it has a one-sided call that lacks nothing"));
}

TEST(RecordingFile, AWaitThatIsShorterThanTheTimeoutMakesNoCulprit) {
  const JobDiagnosis result = analyze_changed("absent", [](Recording& one) {
    one.header.stamp.timeout *= 100;
    one.header.stamp.time = wall_time();
  });
  EXPECT_EQ(result.verdict, JobVerdict::insufficient_evidence);
  EXPECT_EQ(result.diagnosis.suspects, std::vector{2});
}

TEST(RecordingFile, ASuspendedRankIsNamedOnlyIfItWasSuspendedBeforeTheWait) {
  const auto with_rank_0_suspended = [](Duration after) {
    return analyze_changed("absent", [&](Recording& one) {
      Stamp& stamp = one.header.stamp;
      if (one.header.launcher_rank != 0) return;
      stamp.suspended = 1;
      stamp.time += after.count() - std::exchange(stamp.quiet, after.count());
    });
  };
  const JobDiagnosis late = with_rank_0_suspended(std::chrono::seconds(2));
  EXPECT_EQ(late.diagnosis.culprits, std::vector{2});
  EXPECT_TRUE(contains(format_analysis(late), "Suspended by a signal or a debugger: rank 0."));
  const JobDiagnosis early = with_rank_0_suspended(kAtRest);
  EXPECT_TRUE(early.diagnosis.culprits.empty());
  EXPECT_EQ(early.diagnosis.suspects, (std::vector{0, 2}));
}

TEST(RecordingFile, ACallIsCitedInTheJobsOwnCode) {
  const Recording one = parse_recording("", sample("cycle")[2]);
  const Thread& thread = *std::ranges::find(one.threads, Thread::State::in_call, &Thread::state);
  CallStack in_job;
  const auto look_up = [&](const Module& module, std::span<const std::uint64_t> addresses) {
    return std::vector(addresses.size(), text_of(module.path).ends_with("job")
                                             ? in_job
                                             : CallStack{{"start", "libc-start.c", 58}});
  };
  const auto innermost = [&] { return to_stack(one, frames_of(one, thread.call, &thread), look_up).at(0); };
  EXPECT_TRUE(innermost().function.starts_with("dlopen_job+0x"));
  in_job = {{"cudaDeviceSynchronize()", "cuda.h", 1},
            {"(anonymous namespace)::Rank::step(int) const::{lambda()#1}::operator()() const", "job.cpp", 7}};
  EXPECT_EQ(innermost(), (Frame{"Rank::step", "job.cpp", 7}));
  for (const auto& [symbol, shown] :
       {std::pair("ptr<Work, null<Work> > Group::run<Group::sum(Tensor&, char const*)::{lambda(int)#1}>(int)",
                  "Group::run"),
        {"unsigned int Pool<float>::take<long>(long) const", "Pool::take"},
        {"Log::operator<<(int)", "Log::operator<<"}}) {
    in_job = {{symbol}};
    EXPECT_EQ(innermost().function, shown);
  }
}

TEST(RecordingFile, DamageGivesAnAnswerOrAnInputError) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int answers = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::string> files = sample(trial % 2 == 0 ? "absent" : "cycle");
    std::string& file = files[random() % files.size()];
    for (int flip = 0; flip < 8; ++flip) file[random() % file.size()] = static_cast<char>(random());
    try {
      answers += format_analysis(analyze_files(files)).empty() ? 0 : 1;
    } catch (const InputError&) {
      continue;
    }
  }
  EXPECT_GT(answers, 150);
}

}  // namespace
}  // namespace scn::recording
