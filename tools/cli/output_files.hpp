#pragma once

#include <functional>

#include "cli/command.hpp"

namespace scn {

/// Replaces %h (host), %j (the scheduler's job id), %p (process id) and %%.
std::string expand_placeholders(std::string_view path);

/// The files that a command's --json, --junit and --html flags name.
class OutputFiles {
 public:
  struct File {
    std::string flag;
    std::string path;  ///< expanded; "-" is standard output
  };
  /// Gives the content for "json", "junit" or "html".
  using Content = std::function<std::string(std::string_view flag)>;

  /// Throws InputError now for a path that could not be written later.
  explicit OutputFiles(const Arguments& arguments);

  [[nodiscard]] const std::vector<File>& files() const { return files_; }

  /// If so, nothing else may be printed there.
  [[nodiscard]] bool owns_standard_output() const;

  /// Writes each atomically. Tries them all, then throws one InputError for those that failed.
  void write(const Content& content) const;

 private:
  std::vector<File> files_;
};

}  // namespace scn
