#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string>

namespace scn {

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

  /// Whether a library that was loaded earlier has a function of this name too, and so gets the calls that
  /// this library makes to its own.
  [[nodiscard]] bool is_overridden(const char* function) const {
    const void* const first = dlsym(RTLD_DEFAULT, function);
    return first != nullptr && first != reinterpret_cast<void*>(find<void()>(function));
  }

  /// The file that has the function, with links resolved; empty if there is no such function.
  [[nodiscard]] std::string file_with(const char* function) const {
    Dl_info where{};
    if (dladdr(reinterpret_cast<void*>(find<void()>(function)), &where) == 0) return {};
    std::error_code unresolved;
    const std::string file = std::filesystem::canonical(where.dli_fname, unresolved);
    return unresolved ? where.dli_fname : file;
  }

 private:
  void* handle_;
  std::string error_;
};

/// What to give dlopen for a file that the user has named, or for a folder that holds `soname`.
inline std::string library_at(const std::string& path, const char* soname) {
  std::error_code ignored;
  // dlopen would search the system for a name without a slash.
  const std::filesystem::path file = std::filesystem::absolute(path, ignored);
  return std::filesystem::is_directory(file, ignored) ? file / soname : file;
}

}  // namespace scn
