#pragma once

#include <optional>

#include "runtime/recorder/preload/invocation.hpp"

// The recorder's own calls to the CUDA driver. They bypass the hooks, and none waits for the GPU.
namespace scn::recorder {

/// Tells one stream from every other in the process.
struct StreamKey {
  Word handle = 0;  ///< never 0: the default streams have CUDA's special handles
  Word owner = 0;   ///< for a default stream, its context, and for a per-thread one its thread too
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const StreamKey&) const = default;
};

inline constexpr Word kLegacyHandle = 1;
inline constexpr Word kPerThreadHandle = 2;

StreamKey identify_stream(Word handle, bool per_thread);
/// Whether the calling thread's handle stands for a stream that it has identified before. It does not ask
/// CUDA, so it says no for a default stream once those of two contexts have been identified.
bool is_known_to_be(StreamKey stream, Word handle, bool per_thread);

/// A default stream must be the calling thread's.
Word context_of(StreamKey stream);
Word context_of_green(Word green_context);
/// A primary context keeps its handle when it is reset, and gets a new id. It has none in between.
std::optional<std::uint64_t> id_of_context(Word context);

bool waits_for_legacy_stream(StreamKey stream);

/// The id of the capture that the stream is part of.
std::optional<std::uint64_t> capture_of(StreamKey stream);

int current_device();

/// Null if the driver cannot tell.
const char* kernel_name(Word function);
/// Before CUDA 12.3 the driver tells no names. For such a driver these two keep the names of NCCL's kernels,
/// which give a static NCCL away. A name may be null.
void note_kernel_name(Word handle, const char* name);
const char* noted_kernel_name(Word handle);

enum class MemoryKind : std::uint8_t { pageable, pinned, device };
MemoryKind memory_at(Word address);

/// Makes a context current for as long as it exists. One thread may drive several GPUs without doing so.
class InContext {
 public:
  explicit InContext(Word context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  bool pushed_;
};

/// While one exists, the thread's queries spoil no capture: neither its own nor another thread's.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  int mode_ = 2;  ///< CU_STREAM_CAPTURE_MODE_RELAXED, and then the thread's own mode
  bool exchanged_;
};

/// An event without timing, in the current context. This and the next throw if they fail.
Word create_event();
void record_event(Word event, StreamKey stream);
/// It needs a RelaxedCapture. After a fault of the GPU, no event ever happens.
bool has_happened(Word event);

}  // namespace scn::recorder
