// One rank of a random job that repeats its step makes one slip. No other rank may then be a culprit.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "recording.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/blame/situation/repeats.hpp"
#include "scenarios/program/link.hpp"

namespace scn::evidence {
namespace {

class SlippedJob {
 public:
  explicit SlippedJob(unsigned seed)
      : random_(seed),
        job(2 + below(std::array{1, 3, 7, 63}.at(below(4)))),
        slip(static_cast<Slip>(below(4))) {
    add_comms();
    add_rounds(job, below(3));
    Recording step = job;
    std::ranges::fill(step.launches, std::vector<Launch>());
    do {
      add_rounds(step, 1 + below(6));
      culprit = below(job.ranks());
    } while (step.of(culprit).empty());
    const int steps_before = 3 + below(4);
    std::size_t at = 0;
    steps_after = below(4);
    const int evaluates_every = below(4) == 0 ? 2 + below(3) : INT32_MAX;
    const Transfer evaluation{.op = Op::all_gather, .count = 8, .site = ++sites_};
    for (int number = 0; number <= steps_before + steps_after; ++number) {
      if (number >= 3 && number % evaluates_every == 0) job.all_call(evaluation);
      if (number == steps_before) at = job.of(culprit).size() + below(step.of(culprit).size());
      for (int rank = 0; rank < job.ranks(); ++rank)
        std::ranges::copy(step.of(rank), std::back_inserter(job.of(rank)));
    }
    ends_in_barrier = below(4) != 0;
    if (ends_in_barrier) job.all_call({.count = 1, .site = ++sites_});
    plant(job.of(culprit), at, step.of(culprit));
    has_sites = below(2) == 0;
  }

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  [[nodiscard]] Program as_scenario() const {
    Program program{.source = std::make_shared<SourceFile>("job", "")};
    for (const std::vector<int>& members : job.comms)
      program.comms.emplace_back(strformat("c{}", program.comms.size()), members);
    program.steps.resize(job.launches.size());
    for (int rank = 0; rank < job.ranks(); ++rank) {
      std::vector<Step> steps{{.op = Op::warm_up}};
      for (const Launch& launch : job.launches[rank]) {
        if (launch.transfers.size() > 1) steps.push_back({.op = Op::group_start});
        for (const Transfer& call : launch.transfers) {
          steps.push_back({.count = call.count,
                           .line = has_sites ? call.site : static_cast<std::uint32_t>(steps.size()),
                           .peer = call.peer,
                           .comm = static_cast<CommId>(call.comm),
                           .op = call.op,
                           .type = call.type});
        }
        if (launch.transfers.size() > 1) steps.push_back({.op = Op::group_end});
      }
      program.steps[rank] = link(program, rank, steps, true);
    }
    return program;
  }

  /// Finishes what can finish, and stops each host a few launches behind the one that is stuck.
  void run() {
    play(job);
    for (std::vector<Launch>& launches : job.launches) {
      const std::size_t finished = std::ranges::count(launches, true, &Launch::finished);
      launches.resize(std::min(launches.size(), finished + 1 + (below(2) == 0 ? 0 : below(12))));
    }
  }

 private:
  std::mt19937 random_;

 public:
  Recording job;
  Slip slip;
  int culprit = 0;
  int steps_after = 0;
  bool ends_in_barrier = false;
  bool has_sites = false;

 private:
  /// The world, a second world, rows and columns of a grid, and some ranks by chance.
  void add_comms() {
    families_ = {{0}, {job.add_comm(job.members(0))}};
    const int width = 2 + below(3);
    const auto add_family = [&](const std::function<int(int)>& colour_of) {
      std::map<int, std::vector<int>> parts;
      for (int rank = 0; rank < job.ranks(); ++rank) parts[colour_of(rank)].push_back(rank);
      std::vector<int> comms;
      for (const auto& [colour, members] : parts) {
        if (members.size() > 1 && colour >= 0) comms.push_back(job.add_comm(members));
      }
      if (!comms.empty()) families_.push_back(comms);
    };
    add_family([&](int rank) { return rank / width; });
    add_family([&](int rank) { return rank % width; });
    add_family([&](int) { return below(2) - 1; });
  }

  /// Few kinds and sizes, so that many calls are alike.
  Transfer some_collective(int comm) {
    constexpr std::array kOps{Op::all_reduce, Op::all_reduce, Op::all_gather, Op::reduce_scatter,
                              Op::broadcast};
    return {.op = kOps.at(below(kOps.size())), .comm = comm, .count = 256U << below(3), .site = ++sites_};
  }

  void add_rounds(Recording& to, int rounds) {
    for (; rounds > 0; --rounds) {
      const std::vector<int>& family = families_[below(families_.size())];
      const int kind = below(5);
      Transfer call = some_collective(0);
      for (int times = below(4) == 0 ? 2 + below(3) : 1; times > 0; --times) {
        for (const int comm : family) {
          call.comm = comm;
          kind > 1 ? to.all_call(call) : add_messages(to, call, kind == 0);
        }
      }
    }
  }

  /// Round a ring in groups, or else along a pipeline.
  static void add_messages(Recording& to, const Transfer& like, bool ring) {
    const std::vector<int>& members = to.members(like.comm);
    const int size = static_cast<int>(members.size());
    for (int local = 0; local < size; ++local) {
      const Transfer recv{Op::recv, like.comm, (local + size - 1) % size, like.count, like.type,
                          0,        like.site};
      const Transfer send{Op::send, like.comm, (local + 1) % size, like.count, like.type, 0, like.site};
      std::vector<Launch>& launches = to.of(members[local]);
      if (ring) launches.push_back({{send, recv}});
      if (!ring && local > 0) launches.push_back({{recv}});
      if (!ring && local + 1 < size) launches.push_back({{send}});
    }
  }

  void plant(std::vector<Launch>& launches, std::size_t at, const std::vector<Launch>& step) {
    const auto place = launches.begin() + static_cast<std::ptrdiff_t>(at);
    if (slip == Slip::skipped_call) launches.erase(place);
    if (slip == Slip::swapped_calls) std::iter_swap(place, at + 1 < launches.size() ? place + 1 : place - 1);
    if (slip == Slip::changed_call) {
      Transfer& call = place->transfers[0];
      reduces(call.op) && below(2) == 0 ? void(call.type = DataType::int32) : void(call.count *= 2);
    }
    if (slip == Slip::extra_call) {
      Launch extra = below(2) == 0 ? step[below(step.size())] : Launch{{some_collective(below(2))}};
      for (Transfer& call : extra.transfers) call.site = ++sites_;
      launches.insert(place + below(2), extra);
    }
  }

  std::vector<std::vector<int>> families_;  ///< communicators that run side by side
  std::uint32_t sites_ = 0;
};

/// How often the rank that slipped was named, among the jobs in which the slip did harm.
struct Score {
  void add(const SlippedJob& slipped, const Diagnosis& diagnosis) {
    for (const int rank : diagnosis.culprits) ASSERT_EQ(rank, slipped.culprit) << format_diagnosis(diagnosis);
    ++jobs;
    culprit += diagnosis.culprits.size();
    suspect += std::ranges::count(diagnosis.suspects, slipped.culprit);
  }

  void report(std::string_view source) const {
    std::cout << strformat("{}: of {} jobs, the rank is the culprit in {} and a suspect in {}\n", source,
                           jobs, culprit, suspect);
    EXPECT_GE(10 * culprit, 8 * jobs);
    EXPECT_GE(100 * (culprit + suspect), 98 * jobs);
  }

  std::size_t jobs = 0;
  std::size_t culprit = 0;
  std::size_t suspect = 0;
};

TEST(PlantedSlip, CheckBlamesNoOtherRank) {
  Score score;
  std::size_t right_slips = 0;
  std::size_t wrong_slips = 0;
  for (unsigned seed = 1; score.jobs < seeds_or(10'000) && !HasFailure(); ++seed) {
    const SlippedJob slipped(seed);
    SCOPED_TRACE(
        strformat("seed {}, slip {}, rank {}", seed, static_cast<int>(slipped.slip), slipped.culprit));
    const Prediction prediction = check(slipped.as_scenario(), {.layout = Layout::processes});
    if (prediction.verdict == Verdict::ok) continue;
    score.add(slipped, prediction.diagnosis);
    constexpr std::array kWords{" skipped ", " extra call", " passes ", " swapped "};
    const std::string_view answer = split(prediction.diagnosis.explanation, '\n').front();
    for (std::size_t slip = 0; slip < kWords.size(); ++slip) {
      if (contains(answer, kWords.at(slip))) ++(Slip(slip) == slipped.slip ? right_slips : wrong_slips);
    }
  }
  std::cout << strformat("the answer names the planted slip in {}, and another in {}\n", right_slips,
                         wrong_slips);
  EXPECT_LE(50 * wrong_slips, right_slips);
  score.report("check");
}

TEST(PlantedSlip, EvidenceBlamesNoOtherRank) {
  std::map<std::string, Score> scores;
  for (unsigned seed = 1; scores["recordings"].jobs < seeds_or(150) && !HasFailure(); ++seed) {
    SlippedJob slipped(seed);
    SCOPED_TRACE(
        strformat("seed {}, slip {}, rank {}", seed, static_cast<int>(slipped.slip), slipped.culprit));
    // Evidence does not show what a rank would do next. So it cannot tell a call too many after the last step
    // from a peer that has stopped, or from one that skips its first call after the loop.
    if (!slipped.ends_in_barrier || slipped.steps_after == 0) continue;
    slipped.run();
    if (std::ranges::all_of(slipped.job.launches,
                            [](const auto& launches) { return launches.back().finished; }))
      continue;
    for (const auto& [source, files] :
         {std::pair("recordings", as_recordings(slipped.job, slipped.has_sites)),
          {"dumps", as_dumps(slipped.job)},
          {"logs", as_logs(slipped.job, {.traced = true})}}) {
      SCOPED_TRACE(source);
      scores[source].add(slipped, analyze_files(files).diagnosis);
    }
  }
  for (const auto& [source, score] : scores) score.report(source);
}

}  // namespace
}  // namespace scn::evidence
