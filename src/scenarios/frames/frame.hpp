#pragma once

#include <string>
#include <vector>

// The recorder uses this folder, so it must depend on nothing else in the project.
namespace scn {

/// One call on a stack, of Python or native code.
struct Frame {
  std::string function;  ///< for native code with no symbol, its file and offset
  std::string file;      ///< empty if it is not known
  int line = 0;          ///< 0 if it is not known

  /// "/src/train.py:52"; empty if the file is not known.
  [[nodiscard]] std::string place() const { return line == 0 ? file : file + ':' + std::to_string(line); }
  /// "train.py:52"
  [[nodiscard]] std::string short_place() const { return place().substr(file.rfind('/') + 1); }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const Frame&) const = default;
};

/// The innermost frame comes first.
using CallStack = std::vector<Frame>;

}  // namespace scn
