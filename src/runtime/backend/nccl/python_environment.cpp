#include "runtime/backend/nccl/python_environment.hpp"

#include <glob.h>

#include "runtime/process/tool_output.hpp"
#include "scenarios/support/text.hpp"

namespace scn::nccl {
namespace {

namespace fs = std::filesystem;

/// The folders of packages below the prefix. `pip install --user` leaves no Python beside them to ask.
std::vector<fs::path> package_folders(const fs::path& prefix) {
  std::string pattern;
  for (const char c : prefix.string()) pattern += c == '/' ? std::string(1, c) : std::string{'\\', c};
  glob_t found{};
  glob((pattern + "/lib*/python3*/*-packages").c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
  std::vector<fs::path> folders(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return folders;
}

/// Python's search path also has the system's packages, if a virtual environment inherits them.
std::vector<fs::path> search_path_of(const fs::path& python) {
  const std::string output =
      tool_output({python, "-I", "-c", "import sys; print(*sys.path, sep='\\n')"}, std::chrono::seconds(10))
          .value_or("");
  const std::vector<std::string_view> lines = split(trim(output), '\n');
  return {lines.begin(), lines.end()};
}

std::optional<fs::path> first_with(const std::vector<fs::path>& folders, const char* file) {
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (folder.is_absolute() && fs::exists(folder / file, ignored)) return folder / file;
  }
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> nccl_of_python_environment(const fs::path& bin) {
  constexpr const char* kInPackages = "nvidia/nccl/lib/libnccl.so.2";
  const fs::path prefix = bin.parent_path();
  if (auto library = first_with(package_folders(prefix), kInPackages)) return library;
  if (auto library = first_with({prefix}, "lib/libnccl.so.2")) return library;
  return first_with(search_path_of(bin / "python3"), kInPackages);
}

}  // namespace scn::nccl
