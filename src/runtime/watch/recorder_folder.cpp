#include "runtime/watch/recorder_folder.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <thread>

#include "runtime/process/spawn.hpp"
#include "runtime/process/temporary_folder.hpp"
#include "scenarios/evidence/recording/format.hpp"
#include "scenarios/support/embedded_file.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
std::span<const EmbeddedFile> recorder_files();
}

namespace scn::watch {
namespace {

namespace fs = std::filesystem;

constexpr fs::perms kReadable{0755};
constexpr fs::perms kUnlistable{0711};

struct stat status_of_path(const fs::path& path) {
  struct stat status {};
  checked(lstat(path.c_str(), &status), path.c_str());
  return status;
}

/// Throws unless code can run from there, and no other user can move what we put there.
void require_suitable(const fs::path& root) {
  if (root.native().find_first_of(": $") != std::string::npos)
    throw InputError("LD_PRELOAD cannot hold its name");
  struct statvfs mount {};
  checked(statvfs(root.c_str(), &mount), "statvfs");
  if ((mount.f_flag & ST_NOEXEC) != 0) throw InputError("it is mounted noexec");
  // In a user namespace, the administrator has another id than 0.
  const uid_t administrator = status_of_path("/").st_uid;
  for (fs::path folder = root; folder.has_relative_path(); folder = folder.parent_path()) {
    const struct stat status = status_of_path(folder);
    const bool open_to_others =
        (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (status.st_mode & S_ISVTX) == 0;
    if (open_to_others ||
        (status.st_uid != geteuid() && status.st_uid != administrator && status.st_uid != 0))
      throw InputError("another user could replace files there");
  }
}

/// This user's folder in `root`. Another user may have taken its name, so there are several to try.
fs::path find_users_folder(const fs::path& root) {
  constexpr int kNames = 100;
  for (int number = 0; number < kNames; ++number) {
    fs::path folder = root / strformat("nccl-scenarios-recorder-{}-{}", geteuid(), number);
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) checked(-1, "mkdir");
    const struct stat status = status_of_path(folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
      continue;
    fs::permissions(folder, kUnlistable);
    return folder;
  }
  throw InputError("other users have taken every name for the folder");
}

bool has_this_version(const fs::path& folder) try {
  return std::ranges::all_of(recorder_files(), [&](const EmbeddedFile& file) {
    return read_file(folder / file.path, file.content.size()) == file.content;
  });
} catch (const InputError&) {
  return false;
}

/// glibc's loader puts the processor's name in place of ${PLATFORM}, and so gives a 32-bit program an empty
/// library. musl's loader does not, finds no library, and says nothing.
void link_platforms(const fs::path& folder) {
  const fs::path link = fs::path(kPreloadedLink).filename();
  fs::create_symlink(fs::path(kPreloadedFile).filename(), folder / link);
  for (const char* platform : {"x86_64", "haswell", "xeon_phi", "aarch64"})
    fs::create_symlink(".", folder / platform);
  fs::create_directory(folder / "i686");
  fs::permissions(folder / "i686", kReadable);
  fs::create_symlink("../preload32.so", folder / "i686" / link);
  fs::create_symlink("i686", folder / "i586");
}

/// The files come last, since a folder that has them all is taken to be whole.
fs::path unpack_into(const fs::path& users_folder) {
  fs::path folder = make_private_folder(users_folder);
  try {
    fs::permissions(folder, kReadable);
    link_platforms(folder);
    for (const EmbeddedFile& file : recorder_files()) {
      const fs::path unfinished = folder / "unfinished";
      write_file(unfinished, file.content);
      fs::permissions(unfinished, kReadable);
      fs::rename(unfinished, folder / file.path);
    }
  } catch (const std::exception&) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    throw;
  }
  return folder;
}

}  // namespace

RecorderFolder::RecorderFolder() {
  // $TMPDIR comes last, since it is often private, or removed when the job ends.
  std::vector<std::string> failures;
  for (const fs::path& root :
       {fs::path("/tmp"), fs::path("/var/tmp"), fs::path("/dev/shm"), temporary_root()}) {
    try {
      open_in(fs::canonical(root));
      return;
    } catch (const std::exception& error) {
      failures.push_back(strformat("{}: {}", root.string(), error.what()));
    }
  }
  throw InputError(strformat("there is no place for the recorder ({})", join(failures, "; ")));
}

void RecorderFolder::open_in(const fs::path& root) {
  require_suitable(root);
  const fs::path users_folder = find_users_folder(root);
  // With a `watch` for each rank, several start at once, and only one should unpack. One that is suspended
  // meanwhile must not hold up the others.
  const Descriptor turn(open(users_folder.c_str(), O_RDONLY | O_CLOEXEC));
  for (int tries = 0; tries < 1000 && flock(turn.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  const fs::directory_iterator versions(users_folder);
  const auto found = std::find_if(begin(versions), end(versions), has_this_version);
  path_ = found == end(versions) ? unpack_into(users_folder) : found->path();
  // A script that expands LD_PRELOAD once more puts its own variable there, which is most often empty.
  const fs::path own_platform = own_environment()["PLATFORM"];
  std::error_code exists;
  if (!own_platform.has_parent_path()) fs::create_symlink(".", path_ / own_platform, exists);
  in_use_ = Descriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  flock(in_use_.number(), LOCK_SH | LOCK_NB);
}

Environment RecorderFolder::job_variables(const fs::path& recordings) const {
  // The recorder comes first, or a preloaded NCCL would get the calls. That of an outer `watch` gives way.
  std::vector<std::string> libraries{strformat("{}/${{PLATFORM}}{}", path_.string(), kPreloadedLink)};
  for (const std::string& library : preloaded_libraries()) {
    if (!library.ends_with(kPreloadedLink)) libraries.push_back(library);
  }
  return {{"LD_PRELOAD", join(libraries, ":")}, {recording::kFolderVariable, recordings}};
}

}  // namespace scn::watch
