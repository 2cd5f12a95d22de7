#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "scenarios/frames/frame.hpp"

// What we know of the frames of PyTorch, JAX and the libraries on top of them.
namespace scn {

/// What a thread waits for if it stays in a library's function, and has no unfinished NCCL call.
enum class HostWait : std::uint8_t {
  none,
  data_loader,  ///< its own child processes
  peers,        ///< other ranks. An idle server waits like this, so that alone is no hang.
  barrier,      ///< all members of a group
  new_group,    ///< all members of a process group that is being made
};

constexpr bool is_for_other_ranks(HostWait wait) { return wait >= HostWait::peers; }
/// Whether the wait can end only when every member of some group has arrived.
constexpr bool is_meeting(HostWait wait) { return wait >= HostWait::barrier; }

/// Whether the file belongs to an installed package or to Python itself. Such code is seldom freed.
bool is_installed(std::string_view file);

/// Whether the code was made at run time, as by `exec` or torch.compile.
bool is_generated(std::string_view file);

/// PyTorch, the libraries of Python and C++, generated code, and the script that starts an installed program.
bool is_plumbing(const Frame& frame);

/// Whether the frame has a line in the user's own files.
bool is_users(const Frame& frame);

/// The innermost frame that is the user's. If there is none, the innermost that is no plumbing.
/// It is null if there is none of those either.
const Frame* cited_frame(const CallStack& stack);

/// What the cited frame is doing, in the user's words: "backward", "barrier", "state_dict". It is empty if
/// that frame calls no library's Python code.
std::string action_of(const CallStack& stack);

HostWait host_wait_of(const CallStack& stack);

/// Whether a thread with this innermost frame waits for PyTorch's autograd threads.
bool drives_autograd(const Frame& innermost);
/// PyTorch names them from 2.4.
inline constexpr std::string_view kAutogradThread = "pt_autograd";

/// A forked process keeps its parent's frames below its own. This returns its own.
CallStack without_inherited_frames(CallStack stack);

}  // namespace scn
