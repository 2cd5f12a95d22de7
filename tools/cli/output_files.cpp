#include "cli/output_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "runtime/report/json_read.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/host.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

std::string placeholder_value(char letter) {
  switch (letter) {
    case 'h': return node_name();
    case 'j': return job_id().empty() ? "nojob" : job_id();
    case 'p': return std::to_string(getpid());
    case '%': return "%";
    default:
      throw InputError(strformat(
          "unknown placeholder %{} (use %h for the node, %j for the job, %p for the process, %% for %)",
          letter));
  }
}

std::string expand_placeholders(std::string_view path) {
  std::string expanded;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const char next = at + 1 < path.size() ? path[at + 1] : '\0';
    if (path[at] != '%' || (next != '%' && std::isalpha(static_cast<unsigned char>(next)) == 0)) {
      expanded += path[at];
      continue;
    }
    for (const char c : placeholder_value(next)) expanded += c == '/' ? '_' : c;
    ++at;
  }
  return expanded;
}

fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  return path == "-" || error ? fs::path(path) : target;
}

std::string prepare(std::string_view flag, const std::string& pattern, OutputFiles::Refuses refuses) {
  // The usual way to get here is `run --json my.scn`, with the report's name left out.
  if (flag != "emit" && lowercase(pattern).ends_with(".scn")) {
    throw InputError(strformat("{} names a scenario; give the file to write", pattern));
  }
  if (pattern == "/dev/stdout" || pattern == "/dev/fd/1") return "-";
  std::string path = expand_placeholders(pattern);
  if (const fs::path folder = fs::path(path).parent_path(); folder != fs::path(pattern).parent_path()) {
    std::error_code ignored;  // require_writable reports it
    fs::create_directories(folder, ignored);
  }
  try {
    require_writable(path);
  } catch (const FileError& error) {
    using enum OutputFiles::Refuses;
    if (refuses == unwritable_paths || (refuses == wrong_paths && error.is_wrong_path())) throw;
  }
  return path;
}

/// A pipe or device must get one document only.
bool can_be_replaced(const std::string& path) {
  std::error_code ignored;
  if (path == "-" || path.starts_with("/dev/std") || path.starts_with("/dev/fd/")) return false;
  return !std::filesystem::is_other(path, ignored);
}

}  // namespace

OutputFiles::OutputFiles(const Arguments& arguments, std::initializer_list<const char*> flags,
                         Refuses refuses) {
  for (const char* flag : flags) {
    const auto path =
        arguments.parsed(flag, [&](const std::string& pattern) { return prepare(flag, pattern, refuses); });
    if (!path) continue;
    for (const File& other : files_) {
      if (resolved(other.path) == resolved(*path) && *path != "/dev/null") {
        throw InputError(strformat("--{} and --{} both name {}", other.flag, flag, *path));
      }
    }
    files_.push_back({flag, *path});
  }
}

bool OutputFiles::owns_standard_output() const {
  return std::any_of(files_.begin(), files_.end(), [](const File& file) { return file.path == "-"; });
}

void OutputFiles::protect_reports() const {
  for (const auto& [flag, path] : files_) {
    std::error_code ignored;
    if (path == "-" || !fs::is_regular_file(path, ignored)) continue;
    try {
      read_report(path);
    } catch (const InputError&) {
      continue;
    }
    throw InputError(strformat("--{}: {} is the report of a run; give another file to write", flag, path));
  }
}

void OutputFiles::empty_earlier() const {
  for (const File& file : files_) {
    std::error_code ignored;  // there may be none
    if (can_be_replaced(file.path)) fs::resize_file(file.path, 0, ignored);
  }
}

void OutputFiles::save_progress(const Content& content) const {
  for (const auto& [flag, path] : files_) {
    try {
      if (can_be_replaced(path)) write_file(path, content(flag));
    } catch (const InputError&) {
      continue;  // the disk may have room again at the end, when a failure is reported
    }
  }
}

void OutputFiles::write(const Content& content) const {
  std::vector<std::string> failures;
  for (const File& file : files_) {
    try {
      write_file(file.path, content(file.flag));
    } catch (const InputError& error) {
      failures.emplace_back(error.what());
    }
  }
  if (!failures.empty()) throw InputError(join(failures, "; "));
}

}  // namespace scn
