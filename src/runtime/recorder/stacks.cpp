#include "runtime/recorder/stacks.hpp"

#include <unwind.h>

namespace scn::recorder {

// It goes from the innermost frame outwards, so it reads only where the present stack leads.
[[gnu::no_sanitize_address]] bool Stacks::Stack::is_current() const {
  for (std::size_t frame = 0; frame < frames.size() && frames[frame] != 0; ++frame) {
    if (*places[frame] != frames[frame]) return false;
  }
  return true;
}

Stacks::Stack Stacks::unwind(const Invocation& call) {
  struct Walk {
    Stack stack;
    std::size_t found = 0;
  } walk{{.depth = &call.words, .frames = {call.caller}}};
  const auto step = [](_Unwind_Context* context, void* data) {
    auto& [stack, found] = *static_cast<Walk*>(data);
    const Word address = _Unwind_GetIP(context);
    // The frames before the caller's are the recorder's.
    if (found == 0 && address != stack.frames[0]) return _URC_NO_REASON;
    // A call on x86-64 pushes its return address here. On another processor no stack may be recognised.
    stack.places[found] = reinterpret_cast<const Word*>(_Unwind_GetCFA(context)) - 1;
    stack.frames[found++] = address;
    return found == stack.frames.size() ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &walk);
  if (walk.found == 0 || !walk.stack.is_current()) walk.stack.depth = nullptr;
  return walk.stack;
}

const Stacks::Frames& Stacks::callers_of(const Invocation& call, Journal& journal) {
  for (const Stack& stack : known_) {
    if (stack.depth == &call.words && stack.frames[0] == call.caller && stack.is_current())
      return stack.frames;
  }
  constexpr std::size_t kMostKnown = 64;
  if (known_.size() < kMostKnown) known_.emplace_back();
  const Stack& stack = known_[unwound_++ % kMostKnown] = unwind(call);
  for (const Word address : stack.frames) {
    if (address != 0) journal.note_module(address);
  }
  return stack.frames;
}

}  // namespace scn::recorder
