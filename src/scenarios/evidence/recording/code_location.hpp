#pragma once

#include <functional>
#include <span>

#include "scenarios/evidence/recording/recording.hpp"

namespace scn::recording {

/// Where in a program a call was made. Either part is empty if it is not known.
struct CodeLocation {
  std::string function;
  std::string line;  ///< "/src/train.cu:39"
};

/// Looks up an address of the module's file. It gives several places if functions were inlined there, the
/// innermost first. Reading debug information takes another program, so the caller supplies this.
using Symbolizer = std::function<std::vector<CodeLocation>(const Module& module, std::uint64_t address)>;

/// The innermost of the return addresses that lies in the job's own code. One with a source line is
/// preferred. With no symbol either, `function` is the file and the offset. `symbolizer` may be empty.
CodeLocation locate(const Recording& recording, std::span<const std::uint64_t> frames,
                    const Symbolizer& symbolizer);

/// Whether the address lies in NCCL's library, as the callers of its own threads do.
bool is_in_nccl(const Recording& recording, std::span<const std::uint64_t> frames);

/// A kernel's name as its source has it, without its parameters.
std::string kernel_name(const Name& name);

}  // namespace scn::recording
