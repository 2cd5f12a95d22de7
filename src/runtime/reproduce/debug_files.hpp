#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// Contents, by path within the folder.
using Files = std::map<std::string, std::string>;

inline constexpr std::string_view kStacksFile = "stacks.txt";
inline constexpr std::string_view kLogFolder = "logs/";

/// Gathers what maintainers ask for about one run: NCCL's logs and topology dump, and the threads' stacks.
class DebugFiles {
 public:
  DebugFiles();
  ~DebugFiles();
  DebugFiles(const DebugFiles&) = delete;
  DebugFiles& operator=(const DebugFiles&) = delete;

  /// Makes NCCL write into this object's temporary folder.
  [[nodiscard]] Environment environment() const;

  /// Call while the workers are still stuck.
  void saw_hang(const std::vector<int>& pids);

  /// What was gathered: as it stood at the hang, if there was one.
  Files take();

 private:
  [[nodiscard]] Files read_logs() const;

  std::filesystem::path folder_;
  Files at_hang_;
  bool hung_ = false;
};

/// What nvidia-smi and ibstatus say, where they are installed.
std::string describe_platform();

}  // namespace scn
