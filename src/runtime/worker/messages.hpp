#pragma once

#include "runtime/backend/backend.hpp"
#include "runtime/worker/wire.hpp"
#include "scenarios/language/scenario.hpp"

// A supervisor sends its worker a WorkerSpec and then one Job at a time. The worker answers with News.
namespace scn {

/// The descriptors that a worker inherits.
inline constexpr int kChannelDescriptor = 3;
inline constexpr int kBoardDescriptor = 4;

/// A rank and the GPU that it runs on.
struct Seat {
  int rank = 0;
  int gpu = 0;
  auto operator<=>(const Seat&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it
};

/// What is fixed for a worker's life.
struct WorkerSpec {
  BackendKind backend = BackendKind::nccl;
  BackendOptions options;
  Environment environment;  ///< besides the supervisor's own
  std::vector<Seat> seats;  ///< opened at once; with none the worker describes the stack and exits
  /// It has every rank, and time on its hands: it makes a world communicator for the job that will come.
  bool makes_world = false;
  int queues = 0;  ///< hardware queues, if the tool chooses their number
};

/// What becomes of a communicator that set-up provides.
struct CommUse {
  std::uint32_t serial = 0;  ///< its name among those that the worker keeps
  bool reuse = false;        ///< an earlier job made it
  bool keep = false;         ///< a later job may use it
};

struct Job {
  std::string name;
  std::string file;
  std::string text;
  std::string variant;
  Bindings bindings;
  Expectation expect;
  int ranks = 0;
  Layout layout = Layout::threads;
  std::uint64_t seed = 0;
  Duration spin_limit{};       ///< after this a kernel stops waiting for its flag
  std::vector<CommUse> comms;  ///< by CommId
  bool joins = false;          ///< the other ranks are met through NCCL_COMM_ID alone
  std::vector<Seat> seats;     ///< this worker's
};

struct RankFault {
  enum class Kind : std::uint8_t {
    refused,
    out_of_memory,
    unsupported,
    failed,
    asynchronous,  ///< reported by a communicator, not by a call
    wrong_data,
    crash,
    unavailable,  ///< the worker found no usable stack
    bad_input,    ///< or the library that the user named is none
  };
  Kind kind = Kind::failed;
  int rank = -1;
  Phase phase = Phase::set_up;
  StepIndex step = kNoStep;
  std::string message;
  std::uint64_t index = 0;  ///< this and the rest are for wrong data
  std::string expected;
  std::string actual;
  std::uint64_t wrong = 0;
  std::string host;  ///< added by the supervisor
};

/// One rank's times from a timer_start to its timer_stop.
struct TimerSample {
  int rank = 0;
  StepIndex start = 0;
  StepIndex stop = 0;
  double host_seconds = 0;
  double gpu_seconds = 0;
};

struct News {
  enum class Kind : std::uint8_t { ready, fault, done };
  Kind kind = Kind::ready;
  std::vector<Stack> stacks;
  std::vector<RankFault> faults;
  std::vector<TimerSample> samples;
  bool worn = false;  ///< the worker should take no further job
};

SCN_WIRE_FIELDS(Gpu, index, name, bus_id, memory, free_memory)
SCN_WIRE_FIELDS(Stack, backend, host, nccl_path, nccl_version, driver, cuda_driver, cuda_runtime, gpus,
                topology)
SCN_WIRE_FIELDS(BackendOptions, nccl_path, library_per_rank, sim_gpus, sim_seed)
SCN_WIRE_FIELDS(Expectation, verdict, since_nccl)
SCN_WIRE_FIELDS(WorkerSpec, backend, options, environment, seats, makes_world, queues)
SCN_WIRE_FIELDS(Job, name, file, text, variant, bindings, expect, ranks, layout, seed, spin_limit, comms,
                joins, seats)
SCN_WIRE_FIELDS(RankFault, kind, rank, phase, step, message, index, expected, actual, wrong, host)
SCN_WIRE_FIELDS(News, kind, stacks, faults, samples, worn)

}  // namespace scn
