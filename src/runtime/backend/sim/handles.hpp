#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {

/// No two objects of a process ever have the same handle, and none has one below this.
inline constexpr std::uintptr_t kFirstHandle = 16;
inline std::atomic<std::uintptr_t> next_handle = kFirstHandle;

/// One Device's objects of one kind. A stale handle, or another Device's, is an error.
template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = static_cast<Handle>(next_handle.fetch_add(1, std::memory_order_relaxed));
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> at(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    if (found == objects_.end()) fail(strformat("the {} is destroyed, or belongs to another device", kind_));
    return found->second;
  }

  std::shared_ptr<Object> take(Handle handle) {
    auto object = at(handle);
    const std::lock_guard lock(mutex_);
    objects_.erase(handle);
    return object;
  }

  std::map<Handle, std::shared_ptr<Object>> take_all() {
    const std::lock_guard lock(mutex_);
    return std::exchange(objects_, {});
  }

 private:
  const char* kind_;
  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

}  // namespace scn::sim
