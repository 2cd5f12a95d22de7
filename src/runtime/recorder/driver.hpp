#pragma once

#include <optional>

#include "runtime/recorder/invocation.hpp"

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

bool waits_for_legacy_stream(StreamKey stream);

/// The id of the capture that the stream is part of.
std::optional<std::uint64_t> capture_of(StreamKey stream);

int current_device();

/// Null if the driver cannot tell.
const char* kernel_name(Word function);

enum class MemoryKind : std::uint8_t { pageable, pinned, device };
MemoryKind memory_at(Word address);

/// Lets every GPU write to these bytes. It may wait for the GPU, so it belongs next to a call that does too.
void share_with_gpus(void* address, std::size_t bytes);

/// Makes the GPU store the value, once the stream's earlier work has ended. Throws if it cannot.
void queue_mark(StreamKey stream, std::uint32_t* address, std::uint32_t value);

}  // namespace scn::recorder
