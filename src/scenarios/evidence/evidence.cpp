#include "scenarios/evidence/evidence.hpp"

#include <algorithm>
#include <filesystem>

#include "scenarios/evidence/input/byte_source.hpp"
#include "scenarios/evidence/recording/roster.hpp"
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

/// Recognised by their first bytes, to say what to do with them.
std::string_view packaging_of(std::string_view head) {
  constexpr std::size_t kTarMagicAt = 257;
  if (head.starts_with("PK\3\4")) return "zip";
  if (head.starts_with("\xfd"
                       "7zXZ"))
    return "xz";
  if (head.starts_with("\x28\xb5\x2f\xfd")) return "zstd";
  if (head.starts_with("BZh")) return "bzip2";
  return head.size() > kTarMagicAt && head.substr(kTarMagicAt).starts_with("ustar") &&
                 contains(head, {"\0", 1})
             ? "tar"
             : "";
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored)) {
      files.push_back(entry->path().string());
    }
  }
  if (error) throw InputError(strformat("cannot read {}: {}", folder, error.message()));
  std::ranges::sort(files, naturally_before);
  return files;
}

}  // namespace

bool holds_evidence(const std::string& path) try {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  const ByteSource source(path);
  const std::string_view head = source.peek();
  return recording::is_recording(head) || is_pickle(head) ||
         (is_json_dump(head) && !contains(head, "\"tool_version\"")) || contains(head, " NCCL INFO ") ||
         contains(head, " NCCL CALL ");
} catch (const InputError&) {
  return false;
}

void Evidence::add_path(const std::string& path) {
  if (path == "-") return add_file("standard input", path);
  std::error_code error;
  const bool folder = fs::is_directory(fs::status(path, error));
  if (error) throw InputError(strformat("cannot read {}: {}", path, error.message()));
  const std::vector<std::string> files = folder ? files_below(path) : std::vector{path};
  if (files.empty()) skipped_.push_back(path + ": a folder with no files");
  for (const std::string& file : files) add_file(file, file);
}

void Evidence::add_file(const std::string& name, const std::string& path) {
  try {
    read(name, ByteSource(path));
  } catch (const InputError& error) {
    // Half of a log would make its ranks look absent.
    if (logs_.in_mid_file()) throw InputError(strformat("{}: {}", name, error.what()));
    skipped_.push_back(strformat("{}: {}", name, error.what()));
  }
}

void Evidence::read(const std::string& name, ByteSource source) {
  const std::string_view head = source.peek();
  if (head.empty()) throw InputError(source.damaged() ? "a cut or damaged gzip file" : "an empty file");
  if (recording::is_recording(head))
    return recordings_.push_back(recording::parse_recording(name, whole_dump(source)));
  if (is_pickle(head)) return dumps_.push_back(read_dump(name, PlainData::from_pickle(whole_dump(source))));
  if (is_json_dump(head)) return dumps_.push_back(read_dump(name, PlainData::from_json(whole_dump(source))));
  if (const std::string_view kind = packaging_of(head); !kind.empty()) {
    throw InputError(strformat("a {} file; unpack it first", kind));
  }
  const bool binary = contains(head, {"\0", 1}) && !contains(head, "NCCL ");
  if (binary) {
    throw InputError(
        "a binary file that is no flight-recorder dump (a pickle of protocol 2 to 5), or UTF-16 text with no "
        "byte-order mark");
  }
  if (!logs_.read(name, source)) throw InputError("neither an NCCL debug log nor a flight-recorder dump");
}

std::vector<Trace> Evidence::traces(const recording::Symbolizer& symbolizer) && {
  constexpr std::size_t kShown = 10;
  Logs logs = std::move(logs_).finish();
  std::vector<Trace> traces;
  if (logs.coverage.files > 0) traces = traces_from_logs(std::move(logs));
  if (!dumps_.empty()) traces.push_back(trace_from_dumps(std::move(dumps_)));
  if (!recordings_.empty()) {
    std::ranges::for_each(recordings_, recording::presume_end);
    for (auto& run : sort_into_runs(std::move(recordings_)))
      traces.push_back(to_trace(std::move(run), symbolizer));
  }
  for (Trace& trace : traces) trace.coverage.skipped = skipped_;
  if (!traces.empty()) return traces;
  if (skipped_.size() == 1) throw InputError(skipped_.front());
  const std::size_t total = skipped_.size();
  skipped_.resize(std::min(total, kShown));
  if (total > kShown) skipped_.push_back(strformat("and {} more", total - kShown));
  throw InputError("no file holds evidence:\n  " + join(skipped_, "\n  "));
}

}  // namespace scn::evidence
