#include <algorithm>
#include <charconv>

#include "scenarios/evidence/limits.hpp"
#include "scenarios/evidence/stacks/stacks.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::evidence {
namespace {

std::optional<Frame> read_frame(std::string_view text) {
  static const Pattern py_spy(R"(^ +(\S.*) \((\S+?)(?::(\d+))?\)$)");
  static const Pattern faulthandler(R"re(File "(.*)", line (\d+) in (\S+)$)re");
  static const Pattern gdb(R"(^ ?#\d+ +(?:0x[0-9a-f]+ in )?(\S.*?) \(.*?(?: at (\S+):(\d+)| from \S+)?$)");
  const auto frame = [](std::string_view function, std::string_view file, std::string_view line) {
    Frame found{excerpt(function), line.empty() ? "" : excerpt(file)};
    std::from_chars(line.data(), line.data() + line.size(), found.line);
    return found;
  };
  if (const Match found = gdb.search(text)) return frame(found[1], found[2], found[3]);
  if (const Match found = faulthandler.search(text)) return frame(found[3], found[1], found[2]);
  if (const Match found = py_spy.search(text)) return frame(found[1], found[2], found[3]);
  return std::nullopt;
}

/// The last number after the word "rank".
int rank_in_name(std::string_view name) {
  static const Pattern named(R"((?i).*rank[ _=-]?(\d+))");
  return named.search(name).rank(1);
}

}  // namespace

bool StackReader::take(const TextLine& line) {
  static const Pattern telling(R"(Thread |thread 0x|Process \d|Stack \(most|#0 |(?i:^\W*rank ?\d+\W*$))");
  static const Pattern prefix(R"(^(?:.*\[rank(\d+)\]:| *(\d+):) ?)");
  static const Pattern title(R"((?i)^\W*rank ?(\d+)\W*$)");
  static const Pattern process(R"(^Process (\d+): (?:.*?(local.)?rank[= ](\d+))?)");
  static const Pattern thread(R"(^(?:Thread \w+ \(|Current thread 0x|Stack \(most recent call first))");
  static const Pattern main_thread(R"("MainThread"|^Thread 1 \()");
  if (line.file != file_) {
    end_file();
    file_ = line.file;
  }
  if (streams_.empty() && !telling.search(line.text)) return false;
  const Match launcher = prefix.search(line.text);
  const int rank = std::max(launcher.rank(1), launcher.rank(2));
  std::string_view text = launcher ? launcher.rest : line.text;
  if (text.ends_with('\r')) text.remove_suffix(1);
  Stream& stream = streams_[rank];
  if (rank >= 0) stream.process.rank = rank;
  const std::optional<Frame> frame =
      stream.in_thread || text.starts_with("#0 ") ? read_frame(text) : std::nullopt;
  if (frame) {
    constexpr std::size_t kMostFrames = 256;
    // gdb's `backtrace` has no heading.
    if (text.starts_with("#0 ") && !stream.thread.empty()) end_thread(stream);
    if (stream.process.label.empty()) stream.process.label = line.place();
    if (stream.thread.size() < kMostFrames) stream.thread.push_back(*frame);
    return stream.in_thread = true;
  }
  if (const Match heading = title.search(text)) {
    end_process(stream);
    stream.process.rank = heading.rank(1);
  } else if (const Match found = process.search(text)) {
    if (!stream.process.label.empty()) end_process(stream);
    stream.process.label = strformat("process {}", found[1].substr(0, 10));
    if (stream.process.rank < 0) stream.process = {stream.process.label, found.rank(3), !found[2].empty()};
    std::from_chars(found[1].data(), found[1].data() + found[1].size(), stream.process.pid);
  } else if (thread.search(text)) {
    end_thread(stream);
    stream.in_thread = true;
    stream.thread_is_main = static_cast<bool>(main_thread.search(text));
  } else if (trim(text).empty()) {
    end_thread(stream);
  }
  return false;
}

/// A second main thread begins the next process. Until there is one, the latest thread stands in for it.
void StackReader::end_thread(Stream& stream) {
  const auto starts_program = [](const Frame& frame) {
    return frame.function == "<module>" || frame.function == "main" || frame.function == "_start";
  };
  const bool is_main =
      std::exchange(stream.thread_is_main, false) || std::ranges::any_of(stream.thread, starts_program);
  std::vector<Frame> frames = std::exchange(stream.thread, {});
  stream.in_thread = false;
  if (frames.empty() || (stream.has_main && !is_main)) return;
  if (stream.has_main) {
    const ProcessStack earlier = stream.process;
    end_process(stream);
    // The lines with one prefix are of one process, which has been asked again.
    const auto prefixed = streams_.find(earlier.rank);
    stream.process = prefixed != streams_.end() && &prefixed->second == &stream
                         ? earlier
                         : ProcessStack{strformat("stack {}", processes_.size() + 1)};
  }
  stream.process.frames = std::move(frames);
  stream.has_main = is_main;
}

void StackReader::end_process(Stream& stream) {
  end_thread(stream);
  if (processes_.size() == limits::kRanks)
    throw InputError(strformat("over the limit of {} stacks", limits::kRanks));
  if (!stream.process.frames.empty()) processes_.push_back(std::move(stream.process));
  stream = {};
}

void StackReader::end_file() {
  for (auto& [rank, stream] : streams_) end_process(stream);
  streams_.clear();
  const int named = rank_in_name(file_);
  if (processes_.size() == before_file_ + 1 && named >= 0) {
    processes_.back().rank = named;
    processes_.back().rank_is_local = false;
  }
  if (std::exchange(before_file_, processes_.size()) < processes_.size()) ++files_;
}

std::vector<Trace> StackReader::traces() && {
  end_file();
  std::vector<Trace> traces;
  if (!processes_.empty()) traces.push_back(trace_from_stacks(std::move(processes_), files_));
  return traces;
}

}  // namespace scn::evidence
