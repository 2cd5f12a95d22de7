#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/backend/obstacle.hpp"
#include "runtime/backend/stack.hpp"
#include "scenarios/blame/diagnosis.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/program/verdict.hpp"

// The one result model. Every report format is written from it, and JSON reads back into it.
namespace scn {

enum class Outcome : std::uint8_t { completed, hang, error, wrong_data, crash };
constexpr auto enum_names(Outcome /*tag*/) {
  return spellings("completed", "hang", "error", "wrong-data", "crash");
}

enum class Status : std::uint8_t { pass, fail, observed, skip };
constexpr auto enum_names(Status /*tag*/) { return spellings("pass", "fail", "observed", "skip"); }

struct Hang {
  Phase phase = Phase::steps;
  bool early_verdict = false;  ///< a certain deadlock ended the wait, not the timeout
  double quiet_seconds = 0;    ///< from the last progress to the report
  Diagnosis diagnosis;
};

/// An error, a crash or a wrong element on one rank.
struct Fault {
  int rank = -1;  ///< -1 if it is the whole worker's
  std::string host;
  Phase phase = Phase::steps;
  std::uint32_t line = 0;
  std::string text;  ///< the user's line
  std::string message;
  struct Element {
    std::uint64_t index = 0;
    std::string expected;
    std::string actual;
    std::uint64_t wrong = 0;
  };
  std::optional<Element> element;
};

/// What one named timer measured. A sample is the mean time of one operation between a start and its stop.
struct Timing {
  std::string name;
  std::string operation;  ///< "all_reduce"; empty if the timed steps are of several kinds
  std::string type;
  std::string reduction;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;               ///< as nccl-tests counts them
  std::uint64_t iterations = 0;          ///< operations in a sample
  double bus_factor = 0;                 ///< bus bandwidth over algorithm bandwidth
  std::vector<double> host_seconds;      ///< a value per sample, of the slowest rank
  std::vector<double> gpu_seconds;       ///< likewise, between events on the stream
  std::vector<double> rank_gpu_seconds;  ///< by rank, the median sample
};

struct Result {
  std::string name;
  Status status = Status::skip;
  std::optional<Outcome> outcome;  ///< of the run that decided the status; none for a skip
  Verdict expect = Verdict::ok;
  std::string reason;  ///< why it failed or was skipped
  double seconds = 0;
  int ranks = 0;
  Layout layout = Layout::threads;
  std::vector<int> devices;  ///< by rank
  std::vector<std::string> tags;
  std::map<Outcome, int> runs;             ///< how many runs ended each way
  bool intermittent = false;               ///< it failed, and a rerun on a fresh worker did not
  std::optional<std::uint64_t> skew_seed;  ///< of the run that decided the status
  std::optional<Hang> hang;
  std::vector<Fault> faults;
  std::vector<Timing> timings;
  std::string log;                     ///< the end of the worker's output, after a fault
  bool built_in = true;                ///< false for a user's own scenario
  bool predicted_faulty = false;       ///< it expects `ok`, and the rules find a fault in it
  Obstacle obstacle = Obstacle::none;  ///< why it was skipped, or why its failure says nothing of the node
};

/// Its log, and then the message of each fault on a line of its own.
std::string log_and_messages(const Result& result);

/// Drops what only a case that ran has. Its reason, its faults and its log stay.
void turn_into_skip(Result& result);

/// One retry of a plain all-reduce that had failed.
struct TriageAttempt {
  std::string change;  ///< "NCCL_P2P_DISABLE=1" or "GPUs 0,1"
  Outcome outcome = Outcome::completed;
};

struct Triage {
  std::vector<TriageAttempt> attempts;
  std::string conclusion;
};

/// The speed of send and receive between two GPUs of a host, while the others are idle.
struct PairSpeed {
  int first = 0;
  int second = 0;
  std::string link;      ///< a word of Stack::topology; empty if unknown
  double bandwidth = 0;  ///< bytes a second in each direction, from the median sample
};

/// The values of a command's flags, by name.
using FlagValues = std::map<std::string, std::vector<std::string>>;

struct Report {
  std::string tool_version;
  std::string started;    ///< ISO 8601, UTC
  std::string job;        ///< the scheduler's; empty outside a job
  std::string job_nodes;  ///< Slurm's host list for that job
  double seconds = 0;
  bool partial = false;  ///< it stopped before every selected case had run
  std::string stopped_because;
  bool stopped_by_fail_fast = false;
  Obstacle obstacle = Obstacle::none;  ///< why it could not start, unless the node is at fault
  bool unkillable_worker = false;
  Stack stack;
  std::vector<Stack> other_stacks;  ///< of the further processes under MPI
  std::vector<int> rank_process;    ///< under MPI, by rank at `ranks`: 0 is `stack`, then `other_stacks`
  Layout layout = Layout::threads;
  int ranks = 0;
  bool ranks_given = false;  ///< by --ranks, rather than by the number of GPUs
  bool shares_gpus = false;
  Environment environment;                 ///< the NCCL_* and CUDA_* variables that the user had set
  Environment settings_made;               ///< those that the tool set
  std::vector<std::string> warnings;       ///< about how the run was set up
  std::optional<std::uint64_t> skew_seed;  ///< of each case's first run
  /// /dev/shm was too small for all ranks in one process, so each rank got a process of its own.
  bool fell_back_to_processes = false;
  /// The calls whose results were right on every rank. A report older than this field has none.
  std::optional<std::vector<std::string>> verified_collectives;
  int verified_gpu_pairs = 0;  ///< pairs of one host's GPUs that moved right data in both directions
  std::vector<PairSpeed> pair_speeds;
  std::vector<std::string> transports;  ///< that NCCL connected on the first host, such as "P2P" or "NET/IB"
  double min_bus_bandwidth = 0;         ///< the floor that the user set, in bytes a second; 0 for none
  FlagValues flags;                     ///< those that shaped the run, so that --rerun can repeat it
  std::optional<Triage> triage;
  std::vector<Result> results;
  /// Cases that are only counted, so that an open-ended run that writes no report file does not grow.
  std::map<Status, std::size_t> unlisted;
};

/// The report of a run that starts now, in this process's job.
Report new_report();

/// Receives a run as it happens.
class Reporter {
 public:
  virtual ~Reporter() = default;
  /// The report has its stack, and no results yet.
  virtual void suite_started(const Report& /*report*/, std::size_t /*cases*/) {}
  virtual void case_started(const std::string& /*name*/) {}
  virtual void case_ended(const Result& /*result*/) {}
  virtual void suite_ended(const Report& /*report*/) {}
  /// If not, an open-ended run only counts the cases that went well.
  [[nodiscard]] virtual bool needs_every_result() const { return false; }
  /// Why the run must stop, such as a full disk. It is empty while all is well.
  [[nodiscard]] virtual std::string trouble() const { return {}; }
};

}  // namespace scn
