#include "scenarios/support/files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "scenarios/support/text.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { (void)std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

/// Devices and pipes are written in place: a rename would replace them.
bool is_special(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
}

std::string through_links(const std::string& path) {
  std::error_code error;
  const auto target = fs::weakly_canonical(path, error);
  return error ? path : target.string();
}

std::string temporary_beside(const std::string& path) { return strformat("{}.{}.tmp", path, getpid()); }

/// Returns errno, or 0.
int put(std::FILE* file, std::string_view content) {
  const bool done = file != nullptr &&
                    std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                    std::fflush(file) == 0;
  return done ? 0 : errno;
}

}  // namespace

FileError::FileError(std::string_view action, const std::string& path, int error)
    : InputError(strformat("cannot {} {}: {}", action, path, std::generic_category().message(error))),
      code_(error, std::generic_category()) {}

bool FileError::is_wrong_path() const {
  return std::ranges::count(std::array{ENOENT, ENOTDIR, EISDIR, EEXIST, ENAMETOOLONG}, code_.value()) > 0;
}

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rbe"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) throw FileError("read", path, errno);
  struct stat status {};
  const auto known_size = fstat(fileno(file), &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
  std::string bytes;
  std::array<char, 1U << 14U> block{};
  while (const std::size_t got = std::fread(block.data(), 1, block.size(), file)) {
    if (std::max(known_size, bytes.size() + got) > max_bytes) {
      throw InputError(strformat("{}: larger than the limit of {}", path, format_bytes(max_bytes)));
    }
    bytes.append(block.data(), got);
  }
  if (std::ferror(file) != 0) throw FileError("read", path, errno);
  return bytes;
}

void write_file(const std::string& path, std::string_view content) {
  int error = 0;
  if (path == "-") {
    error = put(stdout, content);
  } else if (is_special(path)) {
    error = put(File(std::fopen(path.c_str(), "wbe")).get(), content);
  } else {
    const std::string target = through_links(path);
    const std::string temporary = temporary_beside(target);
    const File file(std::fopen(temporary.c_str(), "wbe"));
    // A report that its owner has made private must stay so.
    if (struct stat old{}; file && stat(target.c_str(), &old) == 0)
      fchmod(fileno(file.get()), old.st_mode & ACCESSPERMS);
    error = put(file.get(), content);
    if (error == 0 &&
        (fsync(fileno(file.get())) != 0 || std::rename(temporary.c_str(), target.c_str()) != 0)) {
      error = errno;
    }
    if (error != 0) unlink(temporary.c_str());
  }
  if (error != 0) throw FileError("write", path == "-" ? "standard output" : path, error);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

void require_writable(const std::string& path) {
  if (path == "-") return;
  std::error_code ignored;
  if (path.empty() || is_folder(path)) throw FileError("write", path, path.empty() ? ENOENT : EISDIR);
  if (fs::exists(path, ignored) && access(path.c_str(), W_OK) != 0) throw FileError("write", path, errno);
  if (is_special(path)) return;
  const std::string temporary = temporary_beside(through_links(path));
  if (File(std::fopen(temporary.c_str(), "wbe")) == nullptr) throw FileError("write", path, errno);
  unlink(temporary.c_str());
}

}  // namespace scn
