#include "runtime/python/interpreter.hpp"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>

#include "runtime/python/line_table.hpp"

namespace scn::python {
namespace {

// These offsets are the same in every version.
constexpr int kTypeOfObject = 8;
constexpr int kNextThread = 8;
constexpr int kInterpreterOfThread = 16;
constexpr int kNameOfType = 24;

/// No list is followed further, since a damaged one may be a ring.
constexpr std::size_t kMostLinks = 16384;

void require(bool sound) {
  if (!sound) throw Unreadable("its interpreter's memory is not laid out as expected");
}

int minor_version(const Symbols& symbols, Memory& memory) {
  if (symbols.version == 0) return symbols.new_in_3_10 != 0 ? 10 : symbols.new_in_3_9 != 0 ? 9 : 0;
  // The bytes are the major, minor and patch versions, and the kind of release.
  const auto version = memory.load<std::uint32_t>(symbols.version);
  constexpr unsigned kReleaseCandidate = 0xc0;  // the layout may change until then
  return version >> 24U == 3 && version % 256 >= kReleaseCandidate ? static_cast<int>(version >> 16U) % 256
                                                                   : 0;
}

template <class Letter>
std::basic_string<Letter> letters_at(Memory& memory, Address first, std::size_t count) {
  std::basic_string<Letter> letters(count, 0);
  memory.read(first, letters.data(), count * sizeof(Letter));
  return letters;
}

std::string bytes_at(Memory& memory, Address object) {
  constexpr std::size_t kMostBytes = 4U << 20U;
  const auto size = memory.load<std::size_t>(object + 16);
  require(size <= kMostBytes);
  return letters_at<char>(memory, object + 32, size);
}

}  // namespace

Interpreter::Interpreter(const Symbols& symbols, Memory& memory) : symbols_(symbols) {
  const auto* const known = std::ranges::find(kLayouts, minor_version(symbols, memory), &Layout::minor);
  if (known == kLayouts.end()) throw Unreadable("its Python is not a release of CPython 3.9 to 3.14");
  layout_ = *known;
  if (layout_.minor >= 13) take_stated_offsets(memory);
}

// _PyRuntime starts with _Py_DebugOffsets.
void Interpreter::take_stated_offsets(Memory& memory) {
  const auto stated_at = [&](int place) {
    constexpr std::uint64_t kLargest = 1U << 20U;
    const auto offset = memory.load<std::uint64_t>(symbols_.runtime + place);
    require(offset < kLargest);
    return static_cast<int>(offset);
  };
  require(letters_at<char>(memory, symbols_.runtime, 8) == "xdebugpy");
  if (stated_at(16) != 0) throw Unreadable("its Python is a free-threaded build");
  layout_.first_interpreter = stated_at(40);
  layout_.next_interpreter = stated_at(64);
  layout_.first_thread = stated_at(72);
  layout_.top = stated_at(layout_.minor == 13 ? 184 : 208);
  layout_.thread_id = stated_at(layout_.minor == 13 ? 200 : 224);
}

std::vector<Address> Interpreter::threads(Memory& memory) const {
  std::vector<Address> found;
  std::size_t links = 0;
  for (auto interpreter = memory.load<Address>(symbols_.runtime + layout_.first_interpreter);
       interpreter != 0; interpreter = memory.load<Address>(interpreter + layout_.next_interpreter)) {
    require(++links < kMostLinks);
    for (auto thread = memory.load<Address>(interpreter + layout_.first_thread); thread != 0;
         thread = memory.load<Address>(thread + kNextThread)) {
      require(++links < kMostLinks && memory.load<Address>(thread + kInterpreterOfThread) == interpreter);
      found.push_back(thread);
    }
  }
  std::ranges::reverse(found);
  return found;
}

int Interpreter::id_of(Memory& memory, Address thread) const {
  return layout_.thread_id == kAbsent ? 0 : memory.load<int>(thread + layout_.thread_id);
}

std::string Interpreter::text_at(Memory& memory, Address object) const {
  struct Head {
    Address type;
    std::size_t length;
    std::int64_t hash;
    std::uint32_t state;
  };
  constexpr unsigned kCompact = 0x20;
  constexpr unsigned kAscii = 0x40;
  constexpr std::size_t kLongest = 1024;
  const auto head = memory.load<Head>(object + kTypeOfObject);
  require(head.type == symbols_.text_type && (head.state & kCompact) != 0);
  const std::size_t length = std::min(head.length, kLongest);
  const bool has_short_head = layout_.minor >= 12;
  if ((head.state & kAscii) != 0)
    return letters_at<char>(memory, object + (has_short_head ? 40 : 48), length);

  const std::size_t width = head.state / 4 % 8;
  require(width == 1 || width == 2 || width == 4);
  const std::string bytes = letters_at<char>(memory, object + (has_short_head ? 56 : 72), length * width);
  std::u32string letters(length, 0);
  for (std::size_t index = 0; index < length; ++index)
    std::memcpy(&letters[index], &bytes[index * width], width);
  return boost::locale::conv::utf_to_utf<char>(letters);
}

std::optional<Frame> Interpreter::frame_at(Memory& memory, Position position) const {
  const std::string fields = letters_at<char>(memory, position.code + layout_.first_line,
                                              layout_.lines + sizeof(Address) - layout_.first_line);
  const auto field = [&]<class Value>(int offset, Value value) {
    std::memcpy(&value, &fields[offset - layout_.first_line], sizeof value);
    return value;
  };
  require(memory.load<Address>(position.code + kTypeOfObject) == symbols_.code_type);
  // The interpreter is still setting such a frame up, or uses it only to return from __init__.
  if (layout_.first_traceable != kAbsent &&
      position.offset < 2 * std::int64_t{memory.load<int>(position.code + layout_.first_traceable)})
    return std::nullopt;
  return Frame{text_at(memory, field(layout_.file + 8, Address())),
               text_at(memory, field(layout_.file, Address())),
               line_at(layout_.minor, bytes_at(memory, field(layout_.lines, Address())),
                       field(layout_.first_line, 0), position.offset)};
}

CallStack Interpreter::stack_of(Memory& memory, Address thread) const {
  CallStack stack;
  walk_frames(layout_, memory, memory.load<Address>(thread + layout_.top), [&](Position position) {
    if (std::optional<Frame> frame = frame_at(memory, position)) stack.push_back(std::move(*frame));
  });
  return stack;
}

CallStack Interpreter::traceback_at(Memory& memory, Address first) const {
  struct Link {  // PyTracebackObject, after its head
    Address next;
    Address frame_object;
    int offset;
  };
  constexpr int kFrameInObject = 24;
  CallStack stack;
  Link link{.next = first};
  for (int depth = 0; link.next != 0 && depth < kMostFrames; ++depth) {
    link = memory.load<Link>(link.next + 16);
    const Address frame =
        layout_.minor >= 11 ? memory.load<Address>(link.frame_object + kFrameInObject) : link.frame_object;
    if (auto found = frame_at(memory, {code_of(layout_, memory, frame), link.offset}))
      stack.push_back(std::move(*found));
  }
  std::ranges::reverse(stack);
  return stack;
}

std::optional<Handled> Interpreter::handled_by(Memory& memory, Address thread) const {
  const bool has_only_value = layout_.minor >= 11;  // in _PyErr_StackItem
  // Each running generator adds an item, which may be empty.
  auto item = memory.load<Address>(thread + layout_.handled);
  for (std::size_t links = 0; item != 0; item = memory.load<Address>(item + (has_only_value ? 8 : 24))) {
    require(++links < kMostLinks);
    const auto exception = memory.load<Address>(item + (has_only_value ? 0 : 8));
    if (exception == 0 || exception == symbols_.none) continue;
    constexpr std::size_t kLongestName = 100;
    Handled handled;
    auto name = memory.load<Address>(memory.load<Address>(exception + kTypeOfObject) + kNameOfType);
    for (; memory.load<char>(name) != '\0' && handled.type.size() < kLongestName; ++name)
      handled.type += memory.load<char>(name);
    const auto traceback = memory.load<Address>(exception + (has_only_value ? 40 : 32));
    if (traceback != symbols_.none) handled.raised_at = traceback_at(memory, traceback);
    return handled;
  }
  return std::nullopt;
}

}  // namespace scn::python
