#pragma once

#include <filesystem>

#include "runtime/process/descriptor.hpp"
#include "scenarios/program/program.hpp"

namespace scn::watch {

/// A part of the path of the preloaded library, as a process's memory map shows it.
inline constexpr std::string_view kPreloadedFile = "/nccl-scenarios-preload.so";
/// The same, as LD_PRELOAD gives it. AddressSanitizer refuses to start if a library comes before its own,
/// unless that library's name contains its own. The recorder replaces nothing that the sanitizer needs.
inline constexpr std::string_view kPreloadedLink = "/nccl-scenarios-before-libclang_rt.asan.so";

/// The folder in which the recorder's libraries and the signal witness are files. Each user has one for each
/// version of them. It stays after `watch` has ended, since the job's children may go on starting programs.
///
/// Every user may read it, since a child may change its user. No other user can write to it, or list the
/// folder that it is in. So none can learn its random name, and plant a library under that name on another
/// node to which a launcher passes LD_PRELOAD.
class RecorderFolder {
 public:
  /// Finds the folder or makes it. Throws InputError if there is no place for it.
  RecorderFolder();

  /// What a job needs in its environment to be recorded into that folder.
  [[nodiscard]] Environment job_variables(const std::filesystem::path& recordings) const;
  [[nodiscard]] std::filesystem::path witness() const { return path_ / "witness"; }

 private:
  void open_in(const std::filesystem::path& root);

  std::filesystem::path path_;
  Descriptor in_use_;  ///< systemd does not clean up a folder that is locked
};

}  // namespace scn::watch
