#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/python/memory.hpp"
#include "scenarios/frames/frame.hpp"

// Reads the frames of CPython 3.9 to 3.14 from memory. It takes no lock, calls nothing of the interpreter's,
// and reads no variable of the program's. The recorder uses it on its own process, and `watch` on others.
namespace scn::python {

/// The addresses of an interpreter's exported symbols; 0 for one that it lacks.
struct Symbols {
  Address runtime = 0;
  Address version = 0;  ///< from 3.11
  Address code_type = 0;
  Address text_type = 0;
  Address none = 0;
  Address new_in_3_9 = 0;
  Address new_in_3_10 = 0;
};

// clang-format off
#define SCN_PYTHON_SYMBOLS(X)                                                                 \
  X(runtime, "_PyRuntime") X(version, "Py_Version") X(code_type, "PyCode_Type")               \
  X(text_type, "PyUnicode_Type") X(none, "_Py_NoneStruct") X(new_in_3_9, "PyCMethod_New")     \
  X(new_in_3_10, "Py_NewRef")
// clang-format on

/// An exception that a thread is handling, in an `except` or `finally` block.
struct Handled {
  std::string type;
  CallStack raised_at;  ///< as far as the frame that handles it
};

/// Every method throws Unreadable if the memory fails a check, and passes on what the memory throws. A thread
/// is known by the address of its PyThreadState.
class Interpreter {
 public:
  /// For a version or a build that it does not know, the exception's text says which that is.
  Interpreter(const Symbols& symbols, Memory& memory);

  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The oldest comes first, which is the main thread.
  [[nodiscard]] std::vector<Address> threads(Memory& memory) const;
  /// The kernel's id of the thread; 0 before 3.11.
  [[nodiscard]] int id_of(Memory& memory, Address thread) const;
  [[nodiscard]] CallStack stack_of(Memory& memory, Address thread) const;
  [[nodiscard]] std::optional<Handled> handled_by(Memory& memory, Address thread) const;

  /// Nothing for a frame that `traceback` leaves out. The first read is of the fields that identify the code.
  [[nodiscard]] std::optional<Frame> frame_at(Memory& memory, Position position) const;
  /// Whether that first read tells the code object from every other that has had its address.
  [[nodiscard]] bool numbers_its_code() const { return layout_.minor >= 12; }

 private:
  void take_stated_offsets(Memory& memory);
  [[nodiscard]] std::string text_at(Memory& memory, Address object) const;
  [[nodiscard]] CallStack traceback_at(Memory& memory, Address first) const;

  Symbols symbols_;
  Layout layout_{};
};

}  // namespace scn::python
