#pragma once

#include <filesystem>

#include "runtime/process/descriptor.hpp"

namespace scn::watch {

/// The folder in /dev/shm where the job's processes write their recordings. It is locked for as long as its
/// `watch` lives, so that a later one can tell that it was left behind.
class LiveFolder {
 public:
  /// A recording is published under `published_as` followed by its own name. That is empty if there is no
  /// --out folder. Throws InputError if the folder cannot be made.
  explicit LiveFolder(const std::filesystem::path& published_as);
  LiveFolder(const LiveFolder&) = delete;
  LiveFolder& operator=(const LiveFolder&) = delete;
  ~LiveFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

/// Removes this user's live folders whose `watch` was killed. It first copies the recordings that their --out
/// folders link to. A recording stays while its process runs, or while it cannot be copied.
void clean_up_live_folders();

}  // namespace scn::watch
