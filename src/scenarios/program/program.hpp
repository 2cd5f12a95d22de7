#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "scenarios/program/operations.hpp"
#include "scenarios/program/source_file.hpp"

namespace scn {

using Environment = std::map<std::string, std::string>;

/// The variables that NCCL needs to be the same on every rank of a communicator.
inline constexpr auto kSettingsThatMustAgree =
    spellings("NCCL_ALGO", "NCCL_PROTO", "NCCL_NET", "NCCL_BUFFSIZE", "NCCL_MIN_NCHANNELS",
              "NCCL_MAX_NCHANNELS", "NCCL_IB_DISABLE", "NCCL_IB_QPS_PER_CONNECTION", "NCCL_NVLS_ENABLE",
              "NCCL_COLLNET_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_RUNTIME_CONNECT");

inline constexpr int kScalableSince = 22304;
inline constexpr int kGrowSince = 22902;

/// A field of ncclConfig_t that a `comm` line can set. `scalable` is none: it chooses the call that takes it.
struct ConfigField {
  std::string_view name;
  std::string_view api;
  int since_nccl;
};
inline constexpr auto kConfigFields = std::to_array<ConfigField>({{"split_share", "splitShare", 21801},
                                                                  {"min_ctas", "minCTAs", 0},
                                                                  {"max_ctas", "maxCTAs", 0},
                                                                  {"cta_policy", "CTAPolicy", 22703},
                                                                  {"scalable", "", kScalableSince}});
/// How many ids ncclCommInitRankScalable is given, if the communicator has as many ranks.
inline constexpr int kScalableIds = 2;
inline constexpr auto kCtaPolicies = spellings("default", "efficiency", "zero");  ///< as NCCL numbers them
/// The values of the fields that are set, by name.
using CommConfig = std::map<std::string, int>;

class Comm {
 public:
  enum class Origin : std::uint8_t { set_up, manual, split, shrink };

  Comm() = default;
  Comm(std::string comm_name, std::vector<int> members, Origin comm_origin = Origin::set_up);

  /// World ranks, indexed by rank in this communicator.
  [[nodiscard]] const std::vector<int>& members() const { return members_; }
  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] int member(int local) const { return members_[local]; }
  [[nodiscard]] bool holds(int local) const { return local >= 0 && local < size(); }
  /// The rank in this communicator, or -1.
  [[nodiscard]] int local_rank(int world_rank) const;
  void set_members(std::vector<int> members);
  [[nodiscard]] bool is_grown() const { return origin == Origin::manual && parent != kNoComm; }
  /// For ncclCommInitRankScalable; 0 if it is made in another way.
  [[nodiscard]] int scalable_ids() const {
    return config.contains("scalable") ? std::min(kScalableIds, size()) : 0;
  }

  /// Every member variable, for sending it to another process.
  friend auto fields(Comm& comm) {
    return std::tie(comm.name, comm.origin, comm.parent, comm.blocking, comm.config, comm.members_,
                    comm.by_world_rank_);
  }

  std::string name;  ///< the parts of one split share it
  Origin origin = Origin::set_up;
  CommId parent = kNoComm;  ///< of a split or shrink, or the one that a manual init grows
  bool blocking = true;
  CommConfig config;

 private:
  std::vector<int> members_;
  std::vector<int> by_world_rank_;
};

enum class StreamKind : std::uint8_t { non_blocking, blocking, legacy, per_thread };

struct Stream {
  std::string name;
  StreamKind kind = StreamKind::non_blocking;
};

/// The words for a program that was rebuilt from a real job's evidence, and so has no scenario file to quote.
///
/// Such a program also has an open end: the evidence does not show what a rank does after its last step. A
/// diagnosis therefore never shows its threads in their final wait.
struct Transcript {
  std::vector<std::string> calls{""};  ///< by Step::line: the call, with only the arguments that are known
  std::vector<std::string> ends;       ///< by rank: what is known of it after its last step
  std::vector<std::string> sites{""};  ///< by Step::line: "backward at train.py:49", or empty
};

/// For each rank, a finite list of calls. Every scenario, benchmark, random test and log becomes one.
struct Program {
  std::shared_ptr<const SourceFile> source;
  std::vector<Comm> comms;
  std::vector<Stream> streams{{"main", StreamKind::non_blocking}, {"legacy", StreamKind::legacy}};
  std::vector<std::string> threads{"host"};
  std::vector<std::string> objects;  ///< names of events, flags, graphs and timers
  Environment environment;
  std::map<int, Environment> rank_environments;  ///< further variables, of the ranks that have any
  bool buffers_from_nccl = false;  ///< the GPU buffers come from ncclMemAlloc, and not from cudaMalloc
  /// By rank. A helper thread's steps follow its thread_start, and each thread ends with `finish`.
  std::vector<std::vector<Step>> steps;
  std::shared_ptr<const Transcript> transcript;

  [[nodiscard]] int ranks() const { return static_cast<int>(steps.size()); }
  [[nodiscard]] const std::vector<Step>& steps_of(int rank) const { return steps[rank]; }
  /// The step's line in the scenario file, or 0 if it has none.
  [[nodiscard]] std::uint32_t line_of(const Step& step) const { return transcript ? 0 : step.line; }
  [[nodiscard]] BufferShape shape_of(int rank, const Step& step) const;
  [[nodiscard]] bool sets(const std::string& variable, std::string_view value) const;
  /// Its value for that rank; empty if it is not set.
  [[nodiscard]] std::string setting(int rank, const std::string& variable) const;

  template <class Predicate>
  [[nodiscard]] bool any_step(Predicate matches) const {
    for (const auto& list : steps) {
      for (const Step& step : list) {
        if (matches(step)) return true;
      }
    }
    return false;
  }
};

/// The step in the language, with defaults left out.
std::string describe(const Program& program, const Step& step);

/// The step as its author wrote it; describe() where the line has variables.
std::string quote(const Program& program, const Step& step);

/// The version code of the oldest NCCL that has every call and type of the program.
/// The `exempt` calls do not count.
int oldest_nccl(const Program& program, bool (*exempt)(Op) = nullptr);

/// Whether it has a timer, so that other work on the machine would spoil its result.
bool is_timed(const Program& program);

/// For a helper thread's comm_abort or comm_revoke: the main thread's last call on that communicator before
/// it joins the helper. The abort waits for it, as a watchdog acts only on work that has been issued.
/// Otherwise kNoStep.
StepIndex call_before_abort(const std::vector<Step>& steps, StepIndex abort);

/// A message for each likely mistake that is still a legal program.
std::vector<std::string> warnings_about(const Program& program);

/// The ancestor whose resources a split shares under split_share; otherwise the communicator itself.
CommId resource_owner(const Program& program, CommId comm);

/// The ranks of its parent that a comm_shrink leaves out.
std::vector<int> excluded_by(const Program& program, const Step& shrink);

}  // namespace scn
