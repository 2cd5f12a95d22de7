#pragma once

#include <functional>
#include <span>

#include "scenarios/evidence/recording/recording.hpp"

// Turns what a recording has of a call's place into frames.
namespace scn::recording {

/// Looks up addresses of the module's file. An address has several frames if functions were inlined there,
/// and none if it is not known. Reading debug information takes another program, so the caller supplies this.
using Symbolizer =
    std::function<std::vector<CallStack>(const Module& module, std::span<const std::uint64_t> addresses)>;

/// A call's stack, or what stands for it if the call has none. `thread` is one that is still in the call.
std::vector<StoredFrame> frames_of(const Recording& recording, const Record& call,
                                   const Thread* thread = nullptr);
/// The same for an index of a stack. It is empty for kNone.
std::vector<StoredFrame> frames_of(const Recording& recording, std::uint16_t stack);

/// Native frames of the C, C++, Python and CUDA runtimes are left out. One with no symbol has its file and
/// offset as its function. `symbolizer` may be empty.
CallStack to_stack(const Recording& recording, std::span<const StoredFrame> frames,
                   const Symbolizer& symbolizer);

/// It is the same for like frames in any process, wherever that has its files and has loaded them.
std::uint64_t hash_of(const Recording& recording, std::span<const StoredFrame> frames);

/// Whether the address lies in NCCL's library, as the callers of its own threads do.
bool is_in_nccl(const Recording& recording, std::span<const std::uint64_t> frames);

/// A kernel's name as its source has it, without its parameters.
std::string kernel_name(const Name& name);

}  // namespace scn::recording
