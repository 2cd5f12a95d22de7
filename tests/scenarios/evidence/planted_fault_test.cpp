#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "recording.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn::evidence {
namespace {

enum class Fault : std::uint8_t { none, stops, differs, swaps };

/// A job of subgroups, collectives, exchanges and pipeline steps, with one fault, as it stands when it hangs.
class PlantedJob {
 public:
  PlantedJob(unsigned seed, Fault fault) : random_(seed), job(3 + below(6)), culprit(below(job.ranks())) {
    for (int count = 1 + below(4); count > 0; --count) add_subgroup(count == 1);
    add_rounds();
    const std::size_t at = job.of(culprit).size();
    job.all_call({.comm = fault == Fault::swaps ? static_cast<int>(job.comms.size()) - 1 : 0});
    if (fault == Fault::stops && below(2) == 0) add_rounds();
    job.all_call({});
    add_rounds();
    std::vector<Launch>& launches = job.of(culprit);
    if (fault == Fault::stops) launches.resize(at + static_cast<std::size_t>(below(2)));
    if (fault == Fault::swaps) std::swap(launches[at], launches[at + 1]);
    if (fault == Fault::differs) spoil(launches[at].transfers[0]);
    run(fault != Fault::swaps);
  }

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  Files logs() {
    constexpr auto kVersions = std::to_array({21701, 21805, 22105, 22304, 22403, 22809, 23007});
    return as_logs(job, {kVersions.at(static_cast<std::size_t>(below(kVersions.size()))), below(2) == 0,
                         below(4) == 0, below(2) == 0});
  }

  /// A wrapped buffer still holds all that is unfinished.
  Files dumps() {
    std::size_t buffer = 1;
    for (const std::vector<Launch>& launches : job.launches) {
      std::size_t active = 0;
      for (const Launch& launch : launches) active += launch.finished ? 0 : launch.transfers.size() + 1;
      buffer = std::max(buffer, active);
    }
    const int kind = below(3);
    return as_dumps(
        job, {below(4) == 0, kind == 0, kind == 1 ? buffer + static_cast<std::size_t>(below(8)) : 2000});
  }

 private:
  std::mt19937 random_;

 public:
  Recording job;
  int culprit;

 private:
  void add_subgroup(bool with_culprit) {
    std::vector<int> members;
    while (members.size() < 2) {
      members.clear();
      for (int rank = 0; rank < job.ranks(); ++rank) {
        if (below(2) == 0 || (with_culprit && rank == culprit)) members.push_back(rank);
      }
    }
    job.add_comm(members);
  }

  void add_rounds() {
    constexpr auto kOps = std::to_array(
        {Op::all_reduce, Op::all_gather, Op::reduce_scatter, Op::broadcast, Op::reduce, Op::all_to_all});
    for (int rounds = below(12); rounds > 0; --rounds) {
      const int comm = below(static_cast<int>(job.comms.size()));
      const int size = static_cast<int>(job.members(comm).size());
      const std::uint64_t count = 1U << static_cast<unsigned>(below(20));
      const auto launches = [&](int local) -> auto& {
        return job.of(job.members(comm)[static_cast<std::size_t>(local % size)]);
      };
      const int kind = below(4);
      const int first = below(size);
      if (kind == 0) {
        for (int local = 0; local < size; ++local) {
          launches(local).push_back({{{Op::recv, comm, (local + size - 1) % size, count},
                                      {Op::send, comm, (local + 1) % size, count}}});
        }
      } else if (kind == 1) {
        launches(first).push_back({{{Op::send, comm, (first + 1) % size, count}}});
        launches(first + 1).push_back({{{Op::recv, comm, first, count}}});
      } else {
        const Op op = kOps.at(static_cast<std::size_t>(below(kOps.size())));
        job.all_call({op, comm, has_root(op) ? first : 0, count});
      }
    }
  }

  void spoil(Transfer& transfer) {
    const int kind = below(3);
    if (kind == 0) transfer.count *= 2;
    if (kind == 1) transfer.type = DataType::int32;
    if (kind == 2) transfer.op = Op::all_gather;
  }

  /// A host may stop anywhere behind its stuck launch, at a synchronisation.
  void run(bool hosts_stop) {
    play(job);
    const auto stuck = [&](int rank) { return std::ranges::find(job.of(rank), false, &Launch::finished); };
    for (int rank = 0; hosts_stop && rank < job.ranks(); ++rank) {
      const auto left = static_cast<int>(job.of(rank).end() - stuck(rank));
      if (left > 0 && below(2) == 0) job.of(rank).erase(stuck(rank) + 1 + below(left), job.of(rank).end());
    }
  }
};

constexpr unsigned kSeeds = 80;

/// Also holds the emitted scenario to the same culprits.
void expect_outcome(const Files& files, const std::string& expected) {
  const JobDiagnosis analysis = analyze_files(files);
  ASSERT_EQ(outcome(analysis), expected) << format_analysis(analysis);
  const std::string text = emit_scenario(analysis);
  const Case emitted = case_from_text("emitted", text);
  const Prediction prediction = check(expand(emitted, emitted.min_ranks));
  EXPECT_EQ(prediction.verdict, emitted.expect.verdict) << text;
  if (!analysis.diagnosis.culprits.empty()) {
    EXPECT_EQ(prediction.diagnosis.culprits, analysis.diagnosis.culprits) << text;
  }
}

template <class Try>
void for_seeds(Fault fault, Try attempt) {
  for (unsigned seed = 1; seed <= seeds_or(kSeeds) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(strformat("seed {}", seed));
    PlantedJob planted(seed, fault);
    attempt(planted);
  }
}

TEST(PlantedFault, HealthyJobsGetNoCulprit) {
  for_seeds(Fault::none, [](PlantedJob& planted) {
    expect_outcome(planted.logs(), "all-launched");
    expect_outcome(as_logs(planted.job, {.destroyed = true}), "no-fault");
    expect_outcome(planted.dumps(), "no-fault");
  });
}

TEST(PlantedFault, ARankThatStopsIsTheOnlyCulprit) {
  unsigned ragged = 0;
  for_seeds(Fault::stops, [&](PlantedJob& planted) {
    const Files logs = planted.logs();
    // By chance all hosts may stop at different calls, which is what cut logs look like.
    if (const JobDiagnosis analysis = analyze_files(logs); analysis.trace->cut_ranks().empty()) {
      expect_outcome(logs, strformat("absent-rank {}", planted.culprit));
    } else {
      EXPECT_EQ(analysis.diagnosis.suspects, std::vector{planted.culprit});
      ++ragged;
    }
    expect_outcome(planted.dumps(), strformat("absent-rank {}", planted.culprit));
  });
  EXPECT_LE(ragged, seeds_or(kSeeds) / 20);
}

TEST(PlantedFault, ARankThatDiffersIsTheOnlyCulprit) {
  for_seeds(Fault::differs, [](PlantedJob& planted) {
    expect_outcome(planted.logs(), strformat("mismatch {}", planted.culprit));
    expect_outcome(planted.dumps(), strformat("mismatch {}", planted.culprit));
  });
}

TEST(PlantedFault, ARankThatSwapsTwoCallsIsOnTheCycle) {
  for_seeds(Fault::swaps, [](PlantedJob& planted) {
    const std::vector<int>& partners = planted.job.comms.back();
    for (const Files& files : {planted.logs(), planted.dumps()}) {
      const JobDiagnosis analysis = analyze_files(files);
      const std::vector<int>& culprits = analysis.diagnosis.culprits;
      EXPECT_EQ(analysis.verdict, JobVerdict::cycle) << format_analysis(analysis);
      EXPECT_EQ(std::count(culprits.begin(), culprits.end(), planted.culprit), 1)
          << format_analysis(analysis);
      EXPECT_TRUE(std::includes(partners.begin(), partners.end(), culprits.begin(), culprits.end()))
          << format_analysis(analysis);
    }
  });
}

/// Loses a file, or cuts it within a line.
void thin_out(PlantedJob& planted, Files& files) {
  const auto file = std::next(files.begin(), planted.below(static_cast<int>(files.size())));
  std::string& bytes = file->second;
  if (files.size() > 1 && planted.below(2) == 0) {
    files.erase(file);
    return;
  }
  bytes.resize(bytes.size() / 2 +
               static_cast<std::size_t>(planted.below(static_cast<int>(bytes.size() / 2))));
  const auto at_line_end = [&] {
    return bytes.ends_with('\n') || bytes.ends_with(')') || bytes.ends_with("0x5550") ||
           bytes.ends_with("START") || bytes.ends_with("COMPLETE");
  };
  while (at_line_end()) bytes.pop_back();
}

TEST(PlantedFault, ThinEvidenceNeverBlamesAnotherRank) {
  for (const Fault fault : {Fault::none, Fault::stops, Fault::differs}) {
    for_seeds(fault, [&](PlantedJob& planted) {
      for (Files files : {planted.logs(), planted.dumps()}) {
        thin_out(planted, files);
        const JobDiagnosis analysis = analyze_files(files);
        EXPECT_NE(analysis.verdict, JobVerdict::no_fault) << format_analysis(analysis);
        for (const int rank : analysis.diagnosis.culprits) {
          EXPECT_TRUE(fault != Fault::none && rank == planted.culprit) << format_analysis(analysis);
        }
      }
    });
  }
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) lines.emplace_back(line);
  std::erase(lines, "");
  return lines;
}

/// One file, in which each process's lines keep their order. Other output runs into some of them.
std::string merged(PlantedJob& planted, const Files& files) {
  constexpr std::array kNoise{"Loading", "Done", "3: ", "[1,2]<stdout>:", "epoch 2\n"};
  std::vector<std::vector<std::string>> queues;
  for (const auto& [name, text] : files) std::ranges::reverse(queues.emplace_back(lines_of(text)));
  std::string text;
  while (!queues.empty()) {
    const auto queue = queues.begin() + planted.below(static_cast<int>(queues.size()));
    text += (planted.below(4) == 0 ? kNoise.at(planted.below(kNoise.size())) : "") + queue->back() + '\n';
    queue->pop_back();
    if (queue->empty()) queues.erase(queue);
  }
  return text;
}

Files together(Files files, const Files& more, const std::string& folder = "") {
  for (const auto& [name, bytes] : more) files[folder + name] = bytes;
  return files;
}

/// The job's evidence in one of the awkward forms in which people deliver it.
Files deliver(PlantedJob& planted, const Recording& healthy, unsigned form) {
  constexpr std::int64_t kNow = 1'800'000'000;
  Files logs = planted.logs();
  Files dumps = as_dumps(planted.job, {.start = kNow});
  const Files old_dumps = as_dumps(healthy, {.start = kNow - 7200});
  const Files old_logs = as_logs(healthy, {.destroyed = true, .host = "node-9", .first_id = 0xdef0});
  std::vector<std::string> lines = lines_of(merged(planted, logs));
  const auto some_line = [&] { return lines.begin() + planted.below(static_cast<int>(lines.size())); };
  const std::string one_dump = strformat("trace_{}", planted.below(planted.job.ranks()));
  switch (form) {
    case 0: break;
    case 1: std::ranges::reverse(lines); break;
    case 2: {
      const std::array ends{some_line(), some_line()};
      lines.insert(lines.erase(std::ranges::min(ends), std::ranges::max(ends)), "... truncated ...");
      break;
    }
    case 3: lines.erase(lines.begin(), some_line()); break;
    case 4: return {{"job.log", merged(planted, old_logs) + merged(planted, logs)}};
    case 5: return together(logs, old_dumps);
    case 6: return together(dumps, old_logs);
    case 7: return together(dumps, old_dumps, "earlier/");
    case 8: return together(dumps, {{one_dump, old_dumps.at(one_dump)}});
    case 9: return {{"job.log", merged(planted, logs) + as_console(planted.job)}};
    default:
      thin_out(planted, logs);
      dumps.erase(one_dump);
      return together(together(dumps, logs), {{"console", as_console(planted.job)}});
  }
  return {{"job.log", join(lines, "\n") + '\n'}};
}

TEST(PlantedFault, NoDeliveryGivesAFalseCulpritOrAFalsePass) {
  constexpr unsigned kForms = 11;
  for (const Fault fault : {Fault::none, Fault::stops, Fault::differs}) {
    for (unsigned seed = 1; seed <= seeds_or(4 * kForms); ++seed) {
      SCOPED_TRACE(strformat("fault {}, seed {}, form {}", static_cast<int>(fault), seed, seed % kForms));
      PlantedJob planted(seed, fault);
      const JobDiagnosis analysis =
          analyze_files(deliver(planted, PlantedJob(seed, Fault::none).job, seed % kForms));
      EXPECT_TRUE(fault == Fault::none || analysis.verdict != JobVerdict::no_fault)
          << format_analysis(analysis);
      for (const int rank : analysis.diagnosis.culprits)
        EXPECT_TRUE(fault != Fault::none && rank == planted.culprit) << format_analysis(analysis);
    }
  }
}

}  // namespace
}  // namespace scn::evidence
