#include "runtime/supervisor/platform/nccl_log.hpp"

#include <re2/re2.h>

#include <map>

#include "runtime/process/temporary_folder.hpp"
#include "scenarios/support/files.hpp"

namespace scn {

std::vector<std::string> transports_in(std::string_view log) {
  static const RE2 kConnection(R"(NCCL INFO (?:Channel|CollNet) .* via (P2P|SHM|(?:NET|COLLNET)/[\w .-]+)/)");
  std::map<std::string, int> lines;
  for (const std::string_view line : split(log, '\n')) {
    if (std::string name; RE2::PartialMatch({line.data(), line.size()}, kConnection, &name)) ++lines[name];
    if (contains(line, "NCCL INFO NVLS comm ")) ++lines["NVLS"];
  }
  // Copies of NCCL in one process write over each other's lines, so a name that appears once may be garbled.
  // A real connection is logged at both of its ends.
  std::vector<std::string> transports;
  for (const auto& [name, count] : lines) {
    if (count > 1) transports.push_back(name);
  }
  return transports;
}

std::string warnings_in(std::string_view log) {
  constexpr std::size_t kMost = 8;
  std::vector<std::string_view> lines = split(log, '\n');
  std::erase_if(lines, [](std::string_view line) { return !contains(line, "NCCL WARN"); });
  return lines.empty() ? ""
                       : printable(join(std::span(lines).last(std::min(lines.size(), kMost)), "\n")) + '\n';
}

CapturedLog::CapturedLog(bool wanted) {
  try {
    if (wanted) folder_ = make_private_folder();
  } catch (const InputError&) {
    folder_.clear();  // the verdict then says that the transports are not known
  }
}

CapturedLog::~CapturedLog() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Environment CapturedLog::environment() const {
  if (folder_.empty()) return {};
  return {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "INIT"}, {"NCCL_DEBUG_FILE", folder_ / "%p"}};
}

std::string CapturedLog::text() const {
  constexpr std::size_t kMostBytes = 16U << 20U;
  std::string text;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder_, ignored)) {
    try {
      text += read_file(file.path(), kMostBytes);
    } catch (const InputError&) {
      continue;  // NCCL can repeat one warning without end
    }
  }
  return text;
}

}  // namespace scn
