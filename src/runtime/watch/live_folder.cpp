#include "runtime/watch/live_folder.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "runtime/process/temporary_folder.hpp"
#include "runtime/watch/out_folder.hpp"
#include "runtime/watch/processes.hpp"
#include "scenarios/evidence/limits.hpp"
#include "scenarios/evidence/recording/recording.hpp"
#include "scenarios/support/files.hpp"

namespace scn::watch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMemory = "/dev/shm";
constexpr std::string_view kLivePrefix = "nccl-scenarios-live-";
/// A link in the folder. It is made once the folder is locked.
constexpr const char* kPublishedAs = "published-as";
constexpr const char* kNotPublished = "nothing";

Descriptor try_lock(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  const bool is_ours = fstat(lock.number(), &status) == 0 && status.st_uid == geteuid();
  return is_ours && flock(lock.number(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : Descriptor();
}

std::optional<recording::Recording> read_if_whole(const fs::path& file) try {
  return recording::parse_recording(file, read_file(file, limits::kDumpBytes));
} catch (const InputError&) {
  return std::nullopt;
}

/// Returns whether the recording may go.
bool save_left_recording(const fs::path& live, const fs::path& published_as) {
  const std::optional<recording::Recording> left = read_if_whole(live);
  if (left && find_writer(live, left->header.pid)) return false;
  const fs::path published = published_as.native() + live.filename().native();
  // A copy that is there in place of a link is current, or from before an abort.
  if (std::error_code no_link; fs::read_symlink(published, no_link) != live) return true;
  replace_file(published, left ? serialise(*left) : read_file(live, limits::kDumpBytes));
  return true;
}

void clean_up(const fs::path& folder) {
  if (!fs::is_symlink(folder / kPublishedAs)) return;
  const Descriptor lock = try_lock(folder);
  if (!lock) return;
  const fs::path published_as = fs::read_symlink(folder / kPublishedAs);
  bool is_empty = true;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != recording::kExtension) continue;
    is_empty &= save_left_recording(entry, published_as) && fs::remove(entry);
  }
  if (is_empty) fs::remove_all(folder);
}

}  // namespace

LiveFolder::LiveFolder(const fs::path& published_as)
    : path_(make_private_folder(kMemory, kLivePrefix)), lock_(try_lock(path_)) {
  std::error_code ignored;  // the folder is then never taken for one that was left behind
  if (lock_)
    fs::create_symlink(published_as.empty() ? kNotPublished : published_as, path_ / kPublishedAs, ignored);
}

LiveFolder::~LiveFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void clean_up_live_folders() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(kMemory, ignored)) {
    try {
      if (entry.path().filename().native().starts_with(kLivePrefix)) clean_up(entry);
    } catch (const std::exception&) {
      continue;  // it is another user's, or a later `watch` tries again
    }
  }
}

}  // namespace scn::watch
