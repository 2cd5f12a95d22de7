#pragma once

#include <functional>

#include "cli/command.hpp"

namespace scn {

/// The files that a command's flags name for it to write. In a path, %h is the node, %j the scheduler's job
/// and %p the process.
class OutputFiles {
 public:
  struct File {
    std::string flag;
    std::string path;  ///< expanded; "-" is standard output
  };
  /// Gives the content for a flag, such as "json".
  using Content = std::function<std::string(std::string_view flag)>;

  enum class Refuses : std::uint8_t {
    unwritable_paths,
    wrong_paths,  ///< as FileError::is_wrong_path() tells them
    nothing,
  };

  /// Throws InputError now for a path that could not be written later.
  explicit OutputFiles(const Arguments& arguments,
                       std::initializer_list<const char*> flags = {"json", "junit", "html", "dot"},
                       Refuses refuses = Refuses::unwritable_paths);

  [[nodiscard]] const std::vector<File>& files() const { return files_; }

  /// If so, nothing else may be printed there.
  [[nodiscard]] bool owns_standard_output() const;

  /// Throws InputError if one of them holds the report of a run. `compare base.json --json nodes/*.json`
  /// would otherwise replace the first node's.
  void protect_reports() const;

  /// Empties the files that exist, so that they cannot pass for this command's if it fails. That works on a
  /// full disk too.
  void empty_earlier() const;

  /// Writes those that can be replaced later, and ignores a failure.
  void save_progress(const Content& content) const;

  /// Writes each atomically. Tries them all, then throws one InputError for those that failed.
  void write(const Content& content) const;

 private:
  std::vector<File> files_;
};

}  // namespace scn
