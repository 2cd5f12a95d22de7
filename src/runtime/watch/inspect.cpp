#include "runtime/watch/inspect.hpp"

#include <sys/stat.h>

#include <map>
#include <memory>

#include "runtime/process/tool_output.hpp"
#include "scenarios/evidence/input/pattern.hpp"
#include "scenarios/support/text.hpp"

namespace scn::watch {
namespace {

using namespace std::chrono_literals;

/// addr2line prints each address, and then two lines for each of its frames: the function, and
/// "file:line (discriminator 2)".
std::vector<CallStack> parse_frames(const std::string& output) {
  static const evidence::Pattern place(R"(^(.*):([1-9]\d{0,8})(?: \(discriminator.*)?$)");
  std::vector<std::string_view> lines = split(output, '\n');
  std::erase_if(lines, [](std::string_view line) { return line.empty() || line.starts_with("addr2line: "); });
  std::vector<CallStack> found;
  for (std::size_t at = 0; at + 1 < lines.size(); at += 2) {
    if (lines[at].starts_with("0x") && at + 2 < lines.size()) found.emplace_back(), ++at;
    if (found.empty() || lines[at] == "??") continue;
    const evidence::Match line = place.search(lines[at + 1]);
    found.back().push_back(
        {std::string(lines[at]), std::string(line[1]), line ? std::stoi(std::string(line[2])) : 0});
  }
  return found;
}

class Addr2line {
 public:
  std::vector<CallStack> look_up(const recording::Module& module, std::span<const std::uint64_t> addresses) {
    const std::string path = recording::text_of(module.path);
    std::map<std::uint64_t, CallStack>& known = known_[{path, module.modified}];
    std::vector<std::uint64_t> asked;
    std::ranges::copy_if(addresses, std::back_inserter(asked),
                         [&](std::uint64_t address) { return known.try_emplace(address).second; });
    std::vector<CallStack> answers = asked.empty() ? std::vector<CallStack>() : ask(module, asked);
    for (std::size_t index = 0; index < std::min(asked.size(), answers.size()); ++index)
      known[asked[index]] = std::move(answers[index]);
    answers.clear();
    for (const std::uint64_t address : addresses) answers.push_back(known[address]);
    return answers;
  }

 private:
  std::vector<CallStack> ask(const recording::Module& module, const std::vector<std::uint64_t>& addresses) {
    const std::string path = recording::text_of(module.path);
    struct stat file {};
    if (time_left_ <= Duration() || stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) ||
        static_cast<std::uint64_t>(file.st_mtime) != module.modified)
      return {};
    std::vector<std::string> command{"addr2line", "--addresses", "--functions",
                                     "--inlines", "--demangle",  "--exe=" + path};
    for (const std::uint64_t address : addresses) command.push_back(strformat("{:#x}", address));
    const auto start = std::chrono::steady_clock::now();
    const auto output = tool_output(command, time_left_);
    time_left_ -= std::chrono::steady_clock::now() - start;
    return parse_frames(output.value_or(""));
  }

  /// By a file's path and time, and then by address.
  std::map<std::pair<std::string, std::uint64_t>, std::map<std::uint64_t, CallStack>> known_;
  Duration time_left_ = 5s;
};

}  // namespace

recording::Symbolizer make_symbolizer() {
  return std::bind_front(&Addr2line::look_up, std::make_shared<Addr2line>());
}

}  // namespace scn::watch
