#pragma once

#include "runtime/backend/backend.hpp"
#include "runtime/worker/wire.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/program/verdict.hpp"

// The messages between a supervisor and its worker process. The supervisor sends a WorkerSpec, and then one
// Assignment at a time. The worker answers with WorkerMessages.
namespace scn {

/// The descriptors that a worker inherits.
inline constexpr int kSocketDescriptor = 3;
inline constexpr int kTableDescriptor = 4;

/// A rank and the GPU that it runs on.
struct RankDevice {
  int rank = 0;
  int gpu = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const RankDevice&) const = default;
};

/// How many hardware queues a context has, of each kind. Both are 0 if that is not the tool's to choose.
struct Queues {
  int kernels = 0;
  int copies = 0;

  bool operator==(const Queues&) const = default;
  [[nodiscard]] bool covers(Queues other) const { return kernels >= other.kernels && copies >= other.copies; }
  void raise_to(Queues other) { *this = {std::max(kernels, other.kernels), std::max(copies, other.copies)}; }
};

/// What is fixed for a worker's life.
struct WorkerSpec {
  BackendKind backend = BackendKind::nccl;
  BackendOptions options;
  Environment environment;  ///< besides the supervisor's own
  /// The GPUs that it opens at once. A worker with none describes the stack and exits.
  std::vector<RankDevice> rank_devices;
  /// Set for a standby that has every rank.
  /// While it waits, it makes the world communicator of its first assignment.
  bool makes_world = false;
  Queues queues;
};

/// A Program as a supervisor sends it to its workers, without the scenario's text.
/// It is compressed, because hundreds of ranks have millions of steps, and every worker gets them all.
struct PackedProgram {
  std::size_t size = 0;  ///< before compression
  std::string bytes;
};

PackedProgram pack(const Program& program);
Program unpack(const PackedProgram& packed);

/// What becomes of a communicator that set-up provides.
struct CommUse {
  std::uint32_t serial = 0;  ///< its name among those that the worker keeps
  bool reuse = false;        ///< an earlier assignment made it
  bool keep = false;         ///< a later assignment may use it
};

/// One run of one program, as a worker receives it.
struct Assignment {
  std::string name;
  PackedProgram program;
  Layout layout = Layout::threads;
  std::uint64_t seed = 0;
  Duration spin_limit{};                 ///< after this a kernel stops waiting for its flag
  std::vector<CommUse> comms;            ///< by CommId
  bool joins = false;                    ///< the other ranks are met through NCCL_COMM_ID alone
  bool stops_comms = false;              ///< the program may leave work in them, which teardown must stop
  std::vector<RankDevice> rank_devices;  ///< this worker's
  /// By rank: a pause before the first step and after each warm_up. Empty for none.
  std::vector<Duration> start_delays;
};

/// An error, a crash or wrong data, as a worker or its pool reports it.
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
    bad_input,    ///< the file that --nccl names is no usable NCCL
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
  std::string host;                    ///< added by the supervisor
  Obstacle obstacle = Obstacle::none;  ///< for `unavailable`
  int signal = 0;                      ///< for a crash, the one that killed the worker
};

/// One rank's times from a timer_start to its timer_stop.
struct TimerSample {
  int rank = 0;
  StepIndex start = 0;
  StepIndex stop = 0;
  double host_seconds = 0;
  double gpu_seconds = 0;
};

/// Says that the worker is ready, has met a fault, or is done with its assignment.
struct WorkerMessage {
  enum class Kind : std::uint8_t { ready, fault, done };
  Kind kind = Kind::ready;
  std::vector<Stack> stacks;
  std::vector<RankFault> faults;
  std::vector<TimerSample> samples;
  bool needs_replacing = false;  ///< the worker should take no further assignment
};

SCN_WIRE_FIELDS(Gpu, index, name, bus_id, memory, free_memory, multiprocessors, compute_capability,
                admits_any_process)
SCN_WIRE_FIELDS(Stack, backend, host, hostname, nccl_path, nccl_version, driver, cuda_driver, cuda_runtime,
                gpus, topology, installed_gpus)
SCN_WIRE_FIELDS(BackendOptions, nccl_path, library_per_rank, sim_gpus, sim_seed)
SCN_WIRE_FIELDS(PackedProgram, size, bytes)
SCN_WIRE_FIELDS(Queues, kernels, copies)
SCN_WIRE_FIELDS(WorkerSpec, backend, options, environment, rank_devices, makes_world, queues)
SCN_WIRE_FIELDS(Assignment, name, program, layout, seed, spin_limit, comms, joins, stops_comms, rank_devices,
                start_delays)
SCN_WIRE_FIELDS(RankFault, kind, rank, phase, step, message, index, expected, actual, wrong, host, obstacle,
                signal)
SCN_WIRE_FIELDS(WorkerMessage, kind, stacks, faults, samples, needs_replacing)

}  // namespace scn
