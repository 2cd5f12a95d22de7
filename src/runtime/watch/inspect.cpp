#include "runtime/watch/inspect.hpp"

#include <sys/stat.h>

#include <map>
#include <memory>

#include "runtime/process/tool_output.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

using namespace std::chrono_literals;
using recording::CodeLocation;

/// addr2line prints two lines for each place: the function, and then "file:line (discriminator 2)".
std::vector<CodeLocation> parse_places(const std::string& output) {
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) { return line.empty() || line.starts_with("addr2line: "); });
  std::vector<CodeLocation> places;
  for (std::size_t at = 0; at + 1 < lines.size(); at += 2) {
    const std::string_view line = lines[at + 1].substr(0, lines[at + 1].find(" (discriminator"));
    const bool has_line = !line.ends_with(":?") && !line.ends_with(":0");
    if (lines[at] != "??") places.push_back({std::string(lines[at]), has_line ? std::string(line) : ""});
  }
  return places;
}

class Addr2line {
 public:
  const std::vector<CodeLocation>& look_up(const recording::Module& module, std::uint64_t address) {
    const std::string path = recording::text_of(module.path);
    const auto [entry, added] = known_.try_emplace({path, module.modified, address});
    struct stat file {};
    if (!added || time_left_ <= Duration() || stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) ||
        static_cast<std::uint64_t>(file.st_mtime) != module.modified)
      return entry->second;
    const auto start = std::chrono::steady_clock::now();
    const auto output = tool_output(
        {"addr2line", "--functions", "--inlines", "--demangle", "--exe=" + path, strformat("{:#x}", address)},
        time_left_);
    time_left_ -= std::chrono::steady_clock::now() - start;
    return entry->second = parse_places(output.value_or(""));
  }

 private:
  std::map<std::tuple<std::string, std::uint64_t, std::uint64_t>, std::vector<CodeLocation>> known_;
  Duration time_left_ = 5s;
};

}  // namespace

recording::Symbolizer make_symbolizer() {
  return std::bind_front(&Addr2line::look_up, std::make_shared<Addr2line>());
}

std::string python_stack_of(int pid) {
  constexpr std::size_t kMostLines = 12;
  const std::string dump =
      tool_output({"py-spy", "dump", "--nonblocking", "--pid", std::to_string(pid)}, 10s).value_or("");
  // py-spy lists the main thread first, with its frames indented. A later "Thread" line begins the next one.
  int threads = 0;
  std::vector<std::string_view> frames;
  for (const std::string_view line : split(dump, '\n')) {
    threads += line.starts_with("Thread ") ? 1 : 0;
    if (threads == 1 && line.starts_with("    ") && frames.size() < kMostLines) frames.push_back(trim(line));
  }
  return join(frames, "\n");
}

}  // namespace scn::watch
