#pragma once

#include <array>
#include <cstdint>

// Where 64-bit CPython keeps what the frame reader needs. Each number is an offset in bytes, and the comments
// name the fields as CPython's headers do. A layout holds for every release of its minor version.
namespace scn::python {

using Address = std::uintptr_t;

/// The version has no such field.
inline constexpr int kAbsent = -1;

struct Layout {
  int minor;

  // From 3.13 the interpreter states the first five itself, since a patch release may move them.
  int first_interpreter;  ///< _PyRuntimeState.interpreters.head
  int next_interpreter;   ///< PyInterpreterState.next
  int first_thread;       ///< PyInterpreterState.threads.head
  int thread_id;          ///< PyThreadState.native_thread_id
  int top;                ///< PyThreadState.frame, cframe or current_frame
  int frame_in_top;       ///< _PyCFrame.current_frame
  int handled;            ///< PyThreadState.exc_info

  int caller;       ///< a frame's f_back or previous
  int code;         ///< its f_code or f_executable
  int instruction;  ///< its f_lasti, prev_instr or instr_ptr
  int owner;        ///< its owner, where frames of the C stack lie among those of Python code

  int first_line;       ///< PyCodeObject.co_firstlineno
  int file;             ///< co_filename, which co_name follows
  int lines;            ///< co_lnotab or co_linetable
  int first_traceable;  ///< _co_firsttraceable
  int bytecode;         ///< co_code_adaptive
};

inline constexpr std::array kLayouts{
    // clang-format off
    Layout{ 9, 32, 0,  8, kAbsent, 24, kAbsent, 144,   24, 32, 104, kAbsent,   40, 104, 120, kAbsent, kAbsent},
    Layout{10, 32, 0,  8, kAbsent, 24, kAbsent, 144,   24, 32,  96, kAbsent,   40, 104, 120, kAbsent, kAbsent},
    Layout{11, 40, 0, 16,     160, 56,       8, 120,   48, 32,  56, kAbsent,   72, 112, 136,     168,     184},
    Layout{12, 40, 0, 72,     144, 56,       0, 104,    8,  0,  56,      70,   68, 112, 136,     176,     192},
    Layout{13,  0, 0,  0,       0,  0, kAbsent, 120,    8,  0,  56,      70,   68, 112, 136,     184,     200},
    Layout{14,  0, 0,  0,       0,  0, kAbsent, 120,    8,  0,  56,      74,   68, 112, 136,     192,     208},
    // clang-format on
};

/// Where a frame stands.
struct Position {
  Address code;
  std::int64_t offset;  ///< of its instruction, in bytes; negative before the first
};

/// No stack is followed further. That also ends a walk of damaged frames that form a ring.
inline constexpr int kMostFrames = 512;

/// `memory.load<Type>(address)` gives a value, here and below.
template <class Source>
Address code_of(const Layout& layout, Source& memory, Address frame) {
  constexpr Address kTagBits = 3;
  return memory.template load<Address>(frame + layout.code) & ~kTagBits;
}

/// Calls `visit` with the Position of each frame of a thread, from the innermost. `top` is the value of the
/// thread state's field of that name.
template <class Source, class Visit>
void walk_frames(const Layout& layout, Source& memory, Address top, Visit visit) {
  constexpr std::uint8_t kFirstOwnerOutsidePython = 3;
  const auto pointer_at = [&](Address place) { return memory.template load<Address>(place); };
  Address frame = layout.frame_in_top == kAbsent || top == 0 ? top : pointer_at(top + layout.frame_in_top);
  for (int depth = 0; frame != 0 && depth < kMostFrames; ++depth, frame = pointer_at(frame + layout.caller)) {
    if (layout.owner != kAbsent &&
        memory.template load<std::uint8_t>(frame + layout.owner) >= kFirstOwnerOutsidePython)
      continue;
    const Address code = code_of(layout, memory, frame);
    if (layout.bytecode != kAbsent) {
      const Address offset = pointer_at(frame + layout.instruction) - code - layout.bytecode;
      visit(Position{code, static_cast<std::int64_t>(offset)});
    } else {
      const std::int64_t last = memory.template load<std::int32_t>(frame + layout.instruction);
      visit(Position{code, layout.minor == 9 ? last : 2 * last});
    }
  }
}

}  // namespace scn::python
