#include "scenarios/evidence/evidence.hpp"

#include <algorithm>
#include <filesystem>

#include "scenarios/evidence/input/bundle.hpp"
#include "scenarios/evidence/recording/rank_map.hpp"
#include "scenarios/evidence/recording/to_trace.hpp"
#include "scenarios/support/units.hpp"

namespace scn::evidence {
namespace {

namespace fs = std::filesystem;

bool is_pickle(std::string_view head) {
  return head.size() >= 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

/// Container runtimes write logs as lines of JSON, so a brace alone does not make a dump.
bool is_json_dump(std::string_view head) {
  const std::size_t first = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string_view::npos && head[first] == '{' && !contains(head, "NCCL INFO") &&
         (contains(head, "\"entries\"") || contains(head, "\"pg_config\"") || contains(head, "_version\""));
}

std::string whole_dump(ByteSource& source) {
  std::string bytes;
  for (std::string_view block = source.next(); !block.empty(); block = source.next()) {
    if (bytes.size() + block.size() > limits::kDumpBytes) {
      throw InputError(strformat("a dump larger than the limit of {}", format_bytes(limits::kDumpBytes)));
    }
    // Growing would hold a large dump twice, and reserved pages cost nothing until they are written.
    if (bytes.size() > limits::kDumpBytes / 16) bytes.reserve(limits::kDumpBytes);
    bytes += block;
  }
  return bytes;
}

struct Listing {
  std::vector<std::string> files;
  std::size_t broken_links = 0;
};

Listing list_below(const std::string& folder) {
  Listing listing;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored)) {
      listing.files.push_back(entry->path().string());
    } else if (entry->is_symlink(ignored) && !entry->exists(ignored)) {
      ++listing.broken_links;
    }
  }
  if (error) throw InputError(strformat("cannot read {}: {}", folder, error.message()));
  std::ranges::sort(listing.files, naturally_before);
  return listing;
}

bool is_known_message(std::string_view head) {
  static const Pattern any(pattern_of_all_messages());
  return any.occurs_in(head);
}

}  // namespace

bool holds_evidence(const std::string& path) try {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  const ByteSource source(path);
  const std::string_view head = source.peek();
  // Our own reports quote the evidence.
  static const Pattern own_report(R"(^(<!DOCTYPE html>|digraph |# From a job|\{\s*"schema"))");
  static const Pattern message(
      R"( NCCL (INFO|CALL|WARN) |ProcessGroupNCCL|\[rank\d+\]:|Job summary|(?m:^Thread \w+ \())");
  return !own_report.search(head) &&
         (recording::is_recording(head) || is_pickle(head) || is_json_dump(head) || is_bundle(head) ||
          message.occurs_in(head) || is_known_message(head));
} catch (const InputError&) {
  return false;
}

void Evidence::add_paths(const std::vector<std::string>& paths, const ForEach& for_each) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code error;
    const bool folder = path != "-" && fs::is_directory(fs::status(path, error));
    if (error) throw InputError(strformat("cannot read {}: {}", path, error.message()));
    const Listing below = folder ? list_below(path) : Listing{.files = {path}};
    if (below.broken_links > 0) {
      skipped_.push_back(strformat(
          "{}: {} cannot be followed on this machine. While a job runs, `watch --out` leaves links that work "
          "only on the job's node. It replaces them with copies on a stall, a signal or an exit.",
          path, counted(below.broken_links, "link")));
    } else if (below.files.empty()) {
      skipped_.push_back(path + ": a folder with no files");
    }
    files.insert(files.end(), below.files.begin(), below.files.end());
  }
  constexpr std::size_t kOpenAtOnce = 128;
  for (std::size_t first = 0; first < files.size(); first += kOpenAtOnce) {
    const auto name = [&](std::size_t index) {
      return files[first + index] == "-" ? "standard input" : files[first + index];
    };
    std::vector<std::optional<Content>> batch(std::min(kOpenAtOnce, files.size() - first));
    for_each(batch.size(), [&](std::size_t index) {
      batch[index].emplace(load(name(index), [&] { return ByteSource(files[first + index]); }));
    });
    for (std::size_t index = 0; index < batch.size(); ++index)
      add(name(index), std::move(batch[index].value()), 0);
  }
}

void Evidence::add_file(const std::string& name, const std::string& path) {
  add(name, load(name, [&] { return ByteSource(path); }), 0);
}

Evidence::Content Evidence::load(const std::string& name, const std::function<ByteSource()>& open) try {
  ByteSource source = open();
  const std::string_view head = source.peek();
  if (head.empty())
    return InputError(source.damaged() ? "a compressed file that is cut or damaged" : "an empty file");
  if (is_bundle(head)) return source;
  if (recording::is_recording(head)) return recording::parse_recording(name, whole_dump(source));
  if (is_pickle(head)) return read_dump(name, PlainData::from_pickle(whole_dump(source)));
  if (is_json_dump(head) && contains(head, "\"communicators\""))
    return read_ras_json(name, PlainData::from_json(whole_dump(source)));
  if (is_json_dump(head)) return read_dump(name, PlainData::from_json(whole_dump(source)));
  if (!contains(head, {"\0", 1}) || contains(head, "NCCL")) return source;
  return InputError(
      "a binary file that is no flight-recorder dump (a pickle of protocol 2 to 5), or UTF-16 text with no "
      "byte-order mark");
} catch (const InputError& error) {
  return error;
}

void Evidence::add(const std::string& name, Content content, int depth) try {
  if (const auto* const error = std::get_if<InputError>(&content)) throw *error;
  if (auto* const dump = std::get_if<Dump>(&content)) return dumps_.add(std::move(*dump));
  if (auto* const report = std::get_if<RasReport>(&content)) return ras_.add(std::move(*report));
  if (auto* const one = std::get_if<recording::Recording>(&content))
    return recordings_.push_back(std::move(*one));
  auto& source = std::get<ByteSource>(content);
  if (!is_bundle(source.peek())) return add_text(name, source);
  if (depth == limits::kBundleNesting)
    throw InputError(strformat("bundles nested deeper than the limit of {}", limits::kBundleNesting));
  unpack(source, [&](const std::string& inner, ByteSource file) {
    add(name + inner, load(name + inner, [&] { return std::move(file); }), depth + 1);
  });
} catch (const InputError& error) {
  // Half of a log would make its ranks look absent.
  if (logs_.in_mid_file()) throw InputError(strformat("{}: {}", name, error.what()));
  skipped_.push_back(strformat("{}: {}", name, error.what()));
}

void Evidence::add_text(const std::string& name, ByteSource& source) {
  bool recognised = false;
  const DeliveredFile file = read_lines(name, source, [&](const TextLine& line) {
    if (logs_.take(line)) return;
    // A reader that is in the middle of a report needs to see each line.
    for (const bool taken : {console_.take(line), ras_.take(line), stacks_.take(line)}) recognised |= taken;
  });
  const bool is_log = logs_.end_file(name, file.lines, source.damaged());
  has_unknown_text_ |= !is_log && !recognised;
  if (!is_log && !recognised)
    throw InputError("it has no line of NCCL's log, no known error, no RAS report and no stack");
  if (file.wrapped_at != 0 && wrapped_.empty())
    wrapped_ =
        strformat("The lines of {} were joined where they reach column {}, as after a terminal's wrapping.",
                  name, file.wrapped_at);
}

std::vector<std::vector<recording::Recording>> Evidence::take_recorded_runs() {
  std::ranges::for_each(recordings_, recording::presume_end);
  std::vector<std::vector<recording::Recording>> runs;
  if (!recordings_.empty()) runs = sort_into_runs(std::move(recordings_));
  if (chosen_process_.empty()) return runs;
  std::erase_if(runs, [&](const auto& run) {
    return std::ranges::count(run, chosen_process_, &recording::Recording::label) == 0;
  });
  if (runs.empty()) throw InputError(strformat("no recording is of the process '{}'", chosen_process_));
  return runs;
}

std::vector<Trace> Evidence::traces(const recording::Symbolizer& symbolizer) && {
  constexpr std::size_t kShown = 10;
  Logs logs = std::move(logs_).finish();
  const bool has_processes = !logs.processes.empty() || !logs.warnings.empty();
  std::vector<Trace> from_logs =
      logs.coverage.files > 0 ? traces_from_logs(std::move(logs)) : std::vector<Trace>();
  std::vector<Trace> from_dumps = std::move(dumps_).traces();
  const std::vector<Trace>& sized = from_dumps.empty() ? from_logs : from_dumps;
  std::vector<Trace> traces = std::move(stacks_).traces();
  std::vector<Trace> from_recordings = to_traces(take_recorded_runs(), symbolizer);
  std::vector<Trace> from_console = std::move(console_).traces(
      sized.size() == 1 ? static_cast<int>(sized[0].ranks.size()) : 0, {from_logs, traces, from_recordings});

  const auto append = [&](std::vector<Trace> more) { std::ranges::move(more, std::back_inserter(traces)); };
  append(std::move(ras_).traces());
  // Consoles and RAS reports give NCCL's version too, which alone makes no log.
  if (has_processes || (traces.empty() && from_console.empty())) append(std::move(from_logs));
  append(std::move(from_console));
  append(std::move(from_dumps));
  append(std::move(from_recordings));
  for (Trace& trace : traces) {
    trace.coverage.skipped = skipped_;
    if (!wrapped_.empty()) trace.coverage.notes.push_back(wrapped_);
  }
  if (!traces.empty()) return traces;
  const std::string next = has_unknown_text_ || skipped_.empty()
                               ? strformat("\nTo collect evidence, run:\n  {}", NextRun().command)
                               : "";
  if (skipped_.empty())
    throw InputError("each warning was followed by an all-clear, so no fault shows" + next);
  if (skipped_.size() == 1) throw InputError(skipped_.front() + next);
  const std::size_t total = skipped_.size();
  skipped_.resize(std::min(total, kShown));
  if (total > kShown) skipped_.push_back(strformat("and {} more", total - kShown));
  throw InputError("no file holds evidence:\n  " + join(skipped_, "\n  ") + next);
}

}  // namespace scn::evidence
