#include "runtime/recorder/native_stacks.hpp"

#include <unwind.h>

#include <utility>

namespace scn::recorder {
namespace {

// place_of_return_address() is called for each frame, from the innermost. It tells where the frame's callee
// has saved its return address, or gives null.
#ifdef __aarch64__
/// The other bits of a saved return address may hold a signature.
constexpr Word kAddressBits = (Word{1} << 48U) - 1;

/// It is in the word after the one that the callee's frame pointer points to. A function need not have a
/// frame pointer, so that counts only if it points into the function's own frame.
const Word* place_of_return_address(_Unwind_Context* context, Word& callees_frame_pointer) {
  constexpr int kFramePointer = 29;
  const Word bottom = _Unwind_GetCFA(context);
  const Word own = _Unwind_GetGR(context, kFramePointer);
  const Word callees = std::exchange(callees_frame_pointer, own >= bottom ? own : 0);
  return callees != 0 && callees < bottom ? reinterpret_cast<const Word*>(callees) + 1 : nullptr;
}
#else
constexpr Word kAddressBits = ~Word{0};

/// The call has pushed it.
const Word* place_of_return_address(_Unwind_Context* context, Word& /*callees_frame_pointer*/) {
  return reinterpret_cast<const Word*>(_Unwind_GetCFA(context)) - 1;
}
#endif

}  // namespace

// It goes from the innermost frame outwards, so it reads only where the present stack leads.
[[gnu::no_sanitize_address]] bool NativeStacks::Known::is_current() const {
  for (std::size_t frame = 0; frame < frames.size() && frames[frame] != 0; ++frame) {
    if (places[frame] == nullptr || (*places[frame] & kAddressBits) != frames[frame]) return false;
  }
  return true;
}

NativeStacks::Known NativeStacks::unwind(const Invocation& call) {
  struct Walk {
    Known stack;
    std::size_t found = 0;
    Word frame_pointer = 0;
  } walk{{.depth = &call.words, .frames = {call.caller}}};
  const auto step = [](_Unwind_Context* context, void* data) {
    auto& [stack, found, frame_pointer] = *static_cast<Walk*>(data);
    const Word address = _Unwind_GetIP(context);
    const Word* const place = place_of_return_address(context, frame_pointer);
    // The frames before the caller's are the recorder's.
    if (found == 0 && address != stack.frames[0]) return _URC_NO_REASON;
    stack.places[found] = place;
    stack.frames[found++] = address;
    return found == stack.frames.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &walk);
  if (walk.found == 0 || !walk.stack.is_current()) walk.stack.depth = nullptr;
  return walk.stack;
}

NativeStacks::Known& NativeStacks::find(const Invocation& call, Journal& journal) {
  for (Known& stack : known_) {
    if (stack.depth == &call.words && stack.frames[0] == call.caller && stack.is_current()) return stack;
  }
  constexpr std::size_t kMostKnown = 64;
  if (known_.size() < kMostKnown) known_.emplace_back();
  Known& stack = known_[unwound_++ % kMostKnown] = unwind(call);
  for (const Word address : stack.frames) {
    if (address != 0) journal.note_module(address);
  }
  return stack;
}

}  // namespace scn::recorder
