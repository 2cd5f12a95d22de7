#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>

#include "runtime/backend/obstacle.hpp"
#include "runtime/backend/pattern.hpp"
#include "runtime/backend/stack.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/support/units.hpp"

// The seam between the worker and a GPU stack. No vendor type crosses it.
namespace scn {

enum class CommHandle : std::uintptr_t { none = 0 };
enum class StreamHandle : std::uintptr_t {};
enum class EventHandle : std::uintptr_t {};
enum class GraphHandle : std::uintptr_t {};
enum class RegistrationHandle : std::uintptr_t {};  ///< of a buffer or a window

using UniqueId = std::string;  ///< of BackendTraits::id_bytes

/// A library call failed.
class CallError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    refused,  ///< invalid argument or usage, or a call that a capture forbids
    out_of_memory,
    unsupported,  ///< this stack lacks the call or type: a skip
    failed,
  };
  CallError(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// The error for an optional call that a backend does not have.
inline CallError lacks(std::string_view what) {
  return {CallError::Kind::unsupported, strformat("this backend has no {}", what)};
}

/// There is no usable GPU, driver or library (exit code 77).
class Unavailable : public std::runtime_error {
 public:
  /// With Obstacle::none, the fault is the node's own.
  explicit Unavailable(const std::string& message, Obstacle obstacle = Obstacle::software)
      : std::runtime_error(message), obstacle_(obstacle) {}
  [[nodiscard]] Obstacle obstacle() const { return obstacle_; }

 private:
  Obstacle obstacle_;
};

enum class Memory : std::uint8_t { device, pinned, pageable };

/// A word of pinned memory that the host and the GPU both see.
using SharedWord = std::atomic<std::uint32_t>;

/// A stretch of a buffer and the values that belong there.
struct Region {
  void* address = nullptr;
  std::uint64_t count = 0;
  Pattern pattern;
};

struct WrongElement {
  std::size_t region = 0;
  std::uint64_t index = 0;   ///< the first wrong one of the region
  std::uint64_t actual = 0;  ///< its bits
  std::uint64_t wrong = 0;   ///< how many in the region
};

/// One rank's GPU. Each method is one NCCL or CUDA call, blocks as that does, and throws CallError.
/// The methods with a body are optional.
/// Opening it loads every kernel but the lazy one, so that no later call synchronises unasked.
class Device {
 public:
  virtual ~Device() = default;

  /// Every thread calls this before any other method, and again after using another Device.
  virtual void make_current() = 0;
  virtual std::uint64_t free_memory() = 0;
  /// Comes before the program's set-up.
  virtual void prepare_for(const Program& /*program*/) {}

  virtual UniqueId unique_id() = 0;
  /// It takes one id, unless the config says `scalable`.
  virtual CommHandle comm_init(const std::vector<UniqueId>& ids, int ranks, int rank, bool blocking,
                               const CommConfig& config) = 0;
  /// The parent's first member calls this before its comm_grow.
  virtual UniqueId id_for_growth(CommHandle /*parent*/) { throw lacks("grow"); }
  /// A rank that joins has no parent. The parent's other members need no id.
  virtual CommHandle comm_grow(CommHandle /*parent*/, const UniqueId* /*id*/, int /*ranks*/, int /*rank*/) {
    throw lacks("grow");
  }
  /// A negative colour leaves the caller out, and gives CommHandle::none.
  virtual CommHandle comm_split(CommHandle /*parent*/, int /*color*/, int /*key*/) { throw lacks("split"); }
  virtual CommHandle comm_shrink(CommHandle /*parent*/, std::span<const int> /*excluded*/, bool /*abort*/) {
    throw lacks("shrink");
  }
  /// False while a non-blocking call is in progress. Throws the asynchronous error, if there is one.
  virtual bool comm_ready(CommHandle comm) = 0;
  /// Undone when the communicator is destroyed or aborted.
  virtual RegistrationHandle comm_register(CommHandle /*comm*/, void* /*address*/, std::uint64_t /*bytes*/) {
    throw lacks("registration");
  }
  virtual void comm_deregister(CommHandle /*comm*/, RegistrationHandle /*buffer*/) {
    throw lacks("registration");
  }
  /// GPU memory from ncclMemAlloc. It lasts as long as the process.
  virtual void* allocate_by_nccl(std::uint64_t /*bytes*/) { throw lacks("allocator"); }
  /// `symmetric` promises that the buffers of each collective lie at the same offsets on every rank.
  virtual RegistrationHandle window_register(CommHandle /*comm*/, void* /*address*/, std::uint64_t /*bytes*/,
                                             bool /*symmetric*/) {
    throw lacks("windows");
  }
  virtual void window_deregister(CommHandle /*comm*/, RegistrationHandle /*window*/) {
    throw lacks("windows");
  }
  virtual void comm_revoke(CommHandle /*comm*/) { throw lacks("revoke"); }
  virtual void comm_finalize(CommHandle /*comm*/) { throw lacks("finalize"); }
  virtual void comm_destroy(CommHandle comm) = 0;
  virtual void comm_abort(CommHandle /*comm*/) { throw lacks("abort"); }
  /// Makes the communicator's kernels and blocked calls give up. It waits for nothing and frees nothing, so
  /// other threads may be inside calls on it. The communicator is of no further use.
  virtual void comm_stop(CommHandle /*comm*/) { throw lacks("abort"); }
  virtual void group_start() = 0;
  virtual void group_end() = 0;
  /// Any collective, send or recv: reads the step's op, count, type, reduction and peer.
  virtual void transfer(const Step& step, const void* input, void* output, CommHandle comm,
                        StreamHandle stream) = 0;

  /// A put, signal or wait_signal. A put writes `offset` bytes into the peer's part of the window.
  virtual void one_sided(const Step& /*step*/, const void* /*input*/, RegistrationHandle /*window*/,
                         std::uint64_t /*offset*/, CommHandle /*comm*/, StreamHandle /*stream*/) {
    throw lacks("one-sided calls");
  }

  /// The legacy and per-thread streams are named, not created; destroying them does nothing.
  virtual StreamHandle stream_create(StreamKind kind) = 0;
  virtual void stream_sync(StreamHandle stream) = 0;
  virtual void stream_wait(StreamHandle stream, EventHandle event) = 0;
  virtual void device_sync() = 0;
  virtual EventHandle event_create(bool timed) = 0;
  virtual void event_destroy(EventHandle event) = 0;
  virtual void event_record(EventHandle event, StreamHandle stream) = 0;
  virtual void event_sync(EventHandle event) = 0;
  virtual Seconds elapsed(EventHandle from, EventHandle to) = 0;

  virtual void* allocate(Memory memory, std::uint64_t bytes) = 0;
  virtual void release(Memory memory, void* address) = 0;
  virtual void* allocate_async(std::uint64_t /*bytes*/, StreamHandle /*stream*/) {
    throw lacks("stream-ordered allocation");
  }
  virtual void release_async(void* /*address*/, StreamHandle /*stream*/) {
    throw lacks("stream-ordered allocation");
  }
  /// With no stream it is the blocking cudaMemcpy.
  virtual void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
                    std::optional<StreamHandle> stream) = 0;

  virtual void launch_timed(Duration /*time*/, StreamHandle /*stream*/) { throw lacks("kernels"); }
  /// Always the same kernel, which is this rank's own, so the first call loads it and no later one does.
  virtual void launch_lazy(StreamHandle /*stream*/) { throw lacks("kernels"); }
  /// Spins until the word is not zero, or gives up at the deadline.
  virtual void launch_wait(SharedWord* /*word*/, Duration /*deadline*/, StreamHandle /*stream*/) {
    throw lacks("kernels");
  }
  /// Stores in stream order.
  virtual void launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) = 0;

  /// Queues a mark, which must hold up no other stream. Once the stream has got there, the word rises to the
  /// value, at the latest in the next collect_marks(). A store suits a stack whose streams share no queue.
  virtual void queue_mark(SharedWord* word, std::uint32_t value, StreamHandle stream) {
    launch_store(word, value, stream);
  }
  /// Any thread may call it, with no device current. It neither waits for the GPU nor throws.
  virtual void collect_marks() {}

  virtual void capture_begin(StreamHandle /*stream*/) { throw lacks("graphs"); }
  virtual GraphHandle capture_end(StreamHandle /*stream*/) { throw lacks("graphs"); }
  virtual void graph_launch(GraphHandle /*graph*/, StreamHandle /*stream*/) { throw lacks("graphs"); }
  virtual void graph_destroy(GraphHandle /*graph*/) { throw lacks("graphs"); }

  /// These two work on device memory, on the GPU, and wait for the stream. Only results can be verified, not
  /// the inputs of a reduction.
  virtual void fill(std::span<const Region> regions, StreamHandle stream) = 0;
  virtual std::vector<WrongElement> verify(std::span<const Region> regions, StreamHandle stream) = 0;

  /// A range that profilers show, on the calling thread.
  virtual void range_push(const std::string& /*name*/) {}
  virtual void range_pop() {}
};

/// One per worker process.
class Backend {
 public:
  virtual ~Backend() = default;

  /// All but the host's name, which the supervisor adds.
  virtual Stack describe() = 0;
  /// Called before the rank threads start. Calls for different GPUs run side by side.
  virtual std::unique_ptr<Device> open(int world_rank, int gpu) = 0;
  /// ncclCommInitAll: a handle for each device, in order.
  virtual std::vector<CommHandle> comm_init_all(std::span<Device* const> devices) = 0;
};

struct BackendOptions {
  std::string nccl_path;  ///< of NCCL, RCCL or HCCL; empty for the loader's
  /// Each rank gets its own copy of the library and its own host id: how threads share a GPU before 2.30.
  bool library_per_rank = false;
  int sim_gpus = 0;
  std::uint64_t sim_seed = 0;  ///< 0 runs flat out; another seed varies timing, buffering and overlap
};

// registry/registry.hpp chooses among these.
std::unique_ptr<Backend> make_nccl_backend(const BackendOptions& options);
std::unique_ptr<Backend> make_rccl_backend(const BackendOptions& options);
std::unique_ptr<Backend> make_hccl_backend(const BackendOptions& options);
std::unique_ptr<Backend> make_sim_backend(const BackendOptions& options);

}  // namespace scn
