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

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { (void)std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail(std::string_view action, const std::string& path, int error) {
  const std::string message =
      strformat("cannot {} {}: {}", action, path, std::generic_category().message(error));
  if (error == EPIPE) throw ClosedPipe(message);
  throw InputError(message);
}

void append_utf8(std::string& text, char32_t code) {
  const unsigned extra = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = extra == 0 ? 0 : 0xff00U >> (extra + 1);
  text += static_cast<char>(lead | code >> (6 * extra));
  for (unsigned i = extra; i-- > 0;) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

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

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const File opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rbe"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) fail("read", path, errno);
  struct stat status {};
  const auto known_size = fstat(fileno(file), &status) == 0 ? static_cast<std::size_t>(status.st_size) : 0;
  std::string bytes;
  std::array<char, 1U << 16U> block{};
  while (const std::size_t got = std::fread(block.data(), 1, block.size(), file)) {
    if (std::max(known_size, bytes.size() + got) > max_bytes) {
      throw InputError(strformat("{}: larger than the limit of {}", path, format_bytes(max_bytes)));
    }
    bytes.append(block.data(), got);
  }
  if (std::ferror(file) != 0) fail("read", path, errno);
  return bytes;
}

std::string decode_text(std::string_view bytes, const std::string& name) {
  const auto zero = [&](std::size_t at) { return bytes.size() >= 4 && bytes[at] == 0 && bytes[at + 2] == 0; };
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || (zero(1) && !zero(0))) {
    bytes = converted = from_utf16(bytes, false);
  } else if (bytes.starts_with("\xfe\xff") || (zero(0) && !zero(1))) {
    bytes = converted = from_utf16(bytes, true);
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);  // the end-of-file mark of DOS tools
  if (bytes.find('\0') != std::string_view::npos) throw InputError(name + ": a binary file, not text");
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r') {
      text += bytes[at];
    } else if (at + 1 == bytes.size() || bytes[at + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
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
    error = put(file.get(), content);
    if (error == 0 &&
        (fsync(fileno(file.get())) != 0 || std::rename(temporary.c_str(), target.c_str()) != 0)) {
      error = errno;
    }
    if (error != 0) unlink(temporary.c_str());
  }
  if (error != 0) fail("write", path == "-" ? "standard output" : path, error);
}

void require_writable(const std::string& path) {
  if (path == "-") return;
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) fail("write", path, path.empty() ? ENOENT : EISDIR);
  if (fs::exists(path, ignored) && access(path.c_str(), W_OK) != 0) fail("write", path, errno);
  if (is_special(path)) return;
  const std::string temporary = temporary_beside(through_links(path));
  if (File(std::fopen(temporary.c_str(), "wbe")) == nullptr) fail("write", path, errno);
  unlink(temporary.c_str());
}

}  // namespace scn
