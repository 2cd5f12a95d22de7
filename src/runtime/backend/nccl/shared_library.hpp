#pragma once

#include <dlfcn.h>

#include <string>

namespace scn::nccl {

/// A library from dlopen. It is never closed, since its threads may outlive us.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) error_ = dlerror();
  }

  /// Why it did not load; empty if it did.
  [[nodiscard]] const std::string& error() const { return error_; }

  /// Null if there is no such function.
  template <class Signature>
  [[nodiscard]] Signature* find(const char* name) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Signature*>(dlsym(handle_, name));
  }

 private:
  void* handle_;
  std::string error_;
};

}  // namespace scn::nccl
