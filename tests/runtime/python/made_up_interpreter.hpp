#pragma once

#include <cstring>

#include "runtime/python/interpreter.hpp"

namespace scn::python {

/// The memory of an interpreter with one thread. That thread stands at train.py:12 in `step`, which
/// train.py:31 has called, and handles a KeyError that was raised in `step`.
class MadeUpInterpreter : public Memory {
 public:
  explicit MadeUpInterpreter(Layout layout) : layout_(layout) {
    symbols = {allocate(), layout.minor >= 11 ? allocate() : 0, allocate(), allocate(), allocate(),
               1,          layout.minor >= 10 ? 1U : 0U};
    if (layout.minor >= 11) store(symbols.version, 0x030000f0U | static_cast<unsigned>(layout.minor) << 16U);
    if (layout.minor >= 13) state_offsets();
    const Address interpreter = allocate();
    const Address thread = allocate();
    store(symbols.runtime + layout_.first_interpreter, interpreter);
    store(interpreter + layout_.first_thread, thread);
    store(thread + 16, interpreter);
    const Address frame = add_frame("step", 10, add_frame("<module>", 29, 0));
    const Address top = layout.frame_in_top == kAbsent ? frame : allocate();
    if (top != frame) store(top + layout.frame_in_top, frame);
    store(thread + layout_.top, top);
    store(thread + layout.handled, add_exception(frame));
  }

  void read(Address from, void* to, std::size_t size) override {
    if (from < kStart || from - kStart > bytes.size() || size > bytes.size() - (from - kStart))
      throw Unreadable("no memory");
    std::memcpy(to, bytes.data() + (from - kStart), size);
  }

  /// Reads all that can be read, and returns the number of frames. Throws Unreadable.
  std::size_t read_all() {
    const Interpreter interpreter(symbols, *this);
    std::size_t frames = 0;
    for (const Address thread : interpreter.threads(*this)) {
      frames += interpreter.stack_of(*this, thread).size();
      frames += interpreter.handled_by(*this, thread).value_or(Handled()).raised_at.size();
      (void)interpreter.id_of(*this, thread);
    }
    return frames;
  }

  /// Changes a byte, or makes a word point to the start of some object. That forms rings, and mixes up types.
  void damage(std::size_t place, unsigned value, bool as_pointer) {
    place %= bytes.size();
    if (as_pointer) return store(kStart + place / 8 * 8, kStart + value * kObject % bytes.size());
    bytes[place] = static_cast<char>(value);
  }

  Symbols symbols;
  std::string bytes;

 private:
  static constexpr Address kStart = 0x10000;
  static constexpr std::size_t kObject = 256;

  Address allocate() {
    bytes.append(kObject, '\0');
    return kStart + bytes.size() - kObject;
  }
  template <class Value>
  void store(Address place, Value value) {
    std::memcpy(&bytes.at(place - kStart), &value, sizeof value);
  }
  void store_bytes(Address place, std::string_view text) { bytes.replace(place - kStart, text.size(), text); }

  void state_offsets() {
    layout_.first_interpreter = 240;
    layout_.first_thread = 64;
    layout_.top = 72;
    store_bytes(symbols.runtime, "xdebugpy");
    store(symbols.runtime + 40, layout_.first_interpreter);
    store(symbols.runtime + 72, layout_.first_thread);
    store(symbols.runtime + (layout_.minor == 13 ? 184 : 208), layout_.top);
  }

  Address add_text(std::string_view text) {
    const Address object = allocate();
    store(object + 8, symbols.text_type);
    store(object + 16, text.size());
    store(object + 32, 0x64U);
    store_bytes(object + (layout_.minor >= 12 ? 40 : 48), text);
    return object;
  }

  /// It stands at its second instruction, two lines after its first line.
  Address add_frame(std::string_view function, int first_line, Address caller) {
    using namespace std::string_view_literals;
    const std::string_view table = layout_.minor == 9    ? "\x02\x02"sv
                                   : layout_.minor == 10 ? "\x02\x00\x02\x02"sv
                                                         : "\x80\x00\xe8\x04"sv;
    const Address lines = allocate();
    store(lines + 16, table.size());
    store_bytes(lines + 32, table);
    const Address code = allocate();
    store(code + 8, symbols.code_type);
    store(code + layout_.first_line, first_line);
    store(code + layout_.file, add_text("train.py"));
    store(code + layout_.file + 8, add_text(function));
    store(code + layout_.lines, lines);
    const Address frame = allocate();
    store(frame + layout_.caller, caller);
    store(frame + layout_.code, code);
    store<Address>(frame + layout_.instruction,
                   layout_.minor >= 11 ? code + layout_.bytecode + 2 : 11 - layout_.minor);
    return frame;
  }

  Address add_exception(Address frame) {
    const bool is_new = layout_.minor >= 11;
    const auto holding = [&](int offset, Address value) {
      const Address object = allocate();
      store(object + offset, value);
      return object;
    };
    const Address traceback = holding(24, is_new ? holding(24, frame) : frame);
    store(traceback + 32, 2);
    const Address exception = holding(is_new ? 40 : 32, traceback);
    const Address name = allocate();
    store_bytes(name, "KeyError");
    store(exception + 8, holding(24, name));
    return holding(is_new ? 0 : 8, exception);
  }

  Layout layout_;
};

}  // namespace scn::python
