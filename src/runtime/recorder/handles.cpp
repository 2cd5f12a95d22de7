#include "runtime/recorder/handles.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

namespace scn::recorder {
namespace {

using recording::kNone;

/// Reads a word of the job's, which the job may have unmapped. Then it is 0.
Word peek(const Word* address) {
  Word value = 0;
  const iovec to{&value, sizeof value};
  const iovec from{const_cast<Word*>(address), sizeof value};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 ? 0 : value;
}

}  // namespace

void Handles::add(Word handle, std::uint16_t index) {
  const std::lock_guard lock(mutex_);
  indexes_[handle] = index;
}

bool Handles::is_in_use(Word handle) const {
  const auto found = indexes_.find(handle);
  return found != indexes_.end() && comms_[found->second].state < recording::Comm::State::destroyed;
}

void Handles::forget(std::uint16_t index) {
  const std::lock_guard lock(mutex_);
  std::erase_if(indexes_, [&](const auto& entry) { return entry.second == index; });
}

template <class HasEnded>
std::vector<std::uint16_t> Handles::end_parts(HasEnded has_ended) {
  using State = recording::Comm::State;
  std::vector<std::uint16_t> without_handle;
  const std::lock_guard lock(mutex_);
  std::erase_if(background_parts_, [&](const BackgroundPart& part) {
    if (!has_ended(part)) return false;
    // The slot may hold something else by now, so NCCL is asked about the handle only when the job uses it.
    const Word handle = peek(part.slot);
    if (handle != 0 && !is_in_use(handle)) indexes_[handle] = part.index;
    if (handle == 0) without_handle.push_back(part.index);
    comms_[part.index].state = handle == 0 ? State::destroyed : State::open;
    return true;
  });
  return without_handle;
}

std::uint16_t Handles::find(Word handle) {
  const std::lock_guard lock(mutex_);
  if (!background_parts_.empty() && !is_in_use(handle)) {
    // The job may have seen the handle arrive in its slot, with no poll of the parent.
    const auto holds_it = [&](const BackgroundPart& part) { return peek(part.slot) == handle; };
    const auto part = std::ranges::find_if(background_parts_, holds_it);
    if (part != background_parts_.end() && std::none_of(part + 1, background_parts_.end(), holds_it)) {
      indexes_[handle] = part->index;
      background_parts_.erase(part);
    }
  }
  const auto found = indexes_.find(handle);
  return found == indexes_.end() ? kNone : found->second;
}

void Handles::add_background_part(std::uint16_t index, const Word* slot) {
  const std::lock_guard lock(mutex_);
  background_parts_.push_back({index, slot, background_parts_added_++});
}

std::vector<std::uint16_t> Handles::end_background_parts(std::uint16_t parent, std::uint64_t count) {
  if (count == 0) return {};
  return end_parts(
      [&](const BackgroundPart& part) { return comms_[part.index].parent == parent && part.number < count; });
}

std::vector<std::uint16_t> Handles::release_slot(const Word* slot) {
  return end_parts([&](const BackgroundPart& part) { return part.slot == slot; });
}

}  // namespace scn::recorder
