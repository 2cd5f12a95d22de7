#include "runtime/recorder/stack_table.hpp"

#include <algorithm>
#include <cstring>

#include "scenarios/frames/frameworks.hpp"

namespace scn::recorder {

bool StackTable::has_room(std::size_t needed, std::size_t size, Claim claim) {
  if (needed <= (claim == Claim::first ? size : size / 2)) return true;
  is_full_[claim == Claim::first ? 0 : 1] = true;
  if (claim == Claim::first) file_.header.stacks_are_full = 1;
  return false;
}

std::uint16_t StackTable::add_text(const std::string& text, Claim claim) {
  if (const auto known = texts_.find(text); known != texts_.end()) return known->second;
  const std::uint32_t first = file_.header.text.count;
  const std::uint32_t end = first + text.size() / sizeof(recording::TextPiece) + 1;
  if (!has_room(end, file_.text.size(), claim)) return kNone;
  std::memcpy(file_.text.data() + first, text.data(), text.size());
  publish(file_.header.text.count, end);
  return texts_[text] = static_cast<std::uint16_t>(first);
}

std::uint16_t StackTable::add_link(const recording::StoredFrame& frame, std::uint16_t caller, Claim claim) {
  const auto find_or_add = [&](auto& known, auto key, auto& entries, recording::Table& table, auto entry) {
    if (const auto found = known.find(key); found != known.end()) return found->second;
    if (!has_room(table.count + 1, entries.size(), claim)) return kNone;
    return known[key] = append(entries, table, entry, "frames");
  };
  const std::uint16_t stored =
      find_or_add(frames_, std::tuple(frame.address, frame.line, frame.file, frame.function), file_.frames,
                  file_.header.frames, frame);
  if (stored == kNone) return kNone;
  return find_or_add(links_, std::pair(stored, caller), file_.links, file_.header.links,
                     recording::StackLink{stored, caller});
}

std::uint16_t StackTable::add(const CallStack& frames, std::uint16_t callers, Claim claim) {
  const std::lock_guard lock(mutex_);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    // A job may generate code without end. The rest of the room is for the lines of real files.
    if (file_.header.frames.count > file_.frames.size() / 3 && is_generated(frame->file)) continue;
    const recording::StoredFrame stored{0, frame->line, add_text(frame->file, claim),
                                        add_text(frame->function, claim)};
    callers = stored.file == kNone || stored.function == kNone ? kNone : add_link(stored, callers, claim);
    if (callers == kNone) break;
  }
  return callers;
}

std::uint16_t StackTable::add(std::span<const std::uint64_t> addresses, Claim claim) {
  if (is_full(claim)) return kNone;
  const std::lock_guard lock(mutex_);
  std::uint16_t stack = kNone;
  for (auto address = std::ranges::find(addresses, 0U); address != addresses.begin();) {
    stack = add_link({.address = *--address}, stack, claim);
    if (stack == kNone) break;
  }
  return stack;
}

}  // namespace scn::recorder
