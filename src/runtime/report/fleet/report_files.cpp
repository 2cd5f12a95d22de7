#include "runtime/report/fleet/report_files.hpp"

#include <algorithm>
#include <filesystem>

#include "runtime/process/parallel.hpp"
#include "runtime/report/json_read.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

/// A link to a folder is an entry too, since it is not followed.
std::vector<std::string> entries_below(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_symlink(ignored) || !entry->is_directory(ignored)) paths.push_back(entry->path());
  }
  if (error) throw InputError(strformat("{}: {}", folder, error.message()));
  std::ranges::sort(paths);
  return paths;
}

bool is_named_like_report(const fs::path& path) {
  const std::string name = lowercase(path.filename().string());
  std::error_code ignored;
  // macOS puts a "._" file of attributes beside each file that it copies. Reading a pipe might never end.
  return (name.ends_with(".json") || name.ends_with(".json.gz")) && !name.starts_with("._") &&
         !fs::is_other(path, ignored);
}

}  // namespace

FleetFiles find_reports(std::span<const std::string> paths, const std::vector<std::string>& outputs) {
  FleetFiles files;
  for (const std::string& path : paths) {
    const bool folder = is_folder(path);
    for (const std::string& file : folder ? entries_below(path) : std::vector{path}) {
      const auto is_this_file = [&](const std::string& output) {
        std::error_code ignored;
        return fs::equivalent(file, output, ignored);
      };
      const bool wanted =
          (!folder || is_named_like_report(file)) && std::ranges::none_of(outputs, is_this_file);
      (wanted ? files.reports : files.left_out).push_back(file);
    }
  }
  return files;
}

void for_each_report(std::span<const std::string> files, const std::function<void(const ReadReport&)>& use) {
  constexpr std::size_t kAtATime = 32;
  for (std::size_t first = 0; first < files.size(); first += kAtATime) {
    std::vector<ReadReport> batch(std::min(kAtATime, files.size() - first));
    for_each_in_parallel(batch.size(), [&](std::size_t index) {
      ReadReport& read = batch[index];
      read.file = files[first + index];
      try {
        read.report = read_report(read.file);
      } catch (const InputError& error) {
        read.error = error.what();
      }
    });
    std::ranges::for_each(batch, use);
  }
}

}  // namespace scn
