#include "runtime/report/json_read.hpp"

#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/report/json.hpp"
#include "runtime/report/json_fields.hpp"
#include "scenarios/support/encoding.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

// Not Json: an ordered object takes quadratic time to parse.
using Tree = nlohmann::json;

std::string excerpt(std::string_view text, std::size_t longest = 60) {
  return std::string(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

/// A value and the way to it, which is spelled out only for an error.
struct Node {
  const Tree& value;
  const Node* parent = nullptr;
  std::string_view key;
  std::size_t index = 0;

  [[nodiscard]] std::string path() const {
    if (parent == nullptr) return "";
    if (parent->value.is_array()) return strformat("{}[{}]", parent->path(), index);
    return parent->path() + "." + excerpt(key);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(parent == nullptr ? std::string(cause) : strformat("{}: {}", path(), cause));
  }

  void expect(bool holds, std::string_view what) const {
    if (holds) return;
    fail(strformat("expected {}, found {}", what,
                   value.is_primitive() ? excerpt(value.dump()) : strformat("an {}", value.type_name())));
  }

  /// `parser(text)`, with this place added to its error.
  [[nodiscard]] auto parsed(const std::string& text, auto parser) const {
    try {
      return parser(excerpt(text));
    } catch (const InputError& error) {
      fail(error.what());
    }
  }
};

template <class T>
void decode(const Node& node, T& out);

template <class T>
void read_field(const Node& object, const char* name, T& out, Need need) {
  if (const auto found = object.value.find(name); found != object.value.end()) {
    decode(Node{*found, &object, name}, out);
  } else if (need == Need::required) {
    object.fail(strformat("the field '{}' is missing", name));
  }
}

void read_extras(const Node& /*object*/, auto& /*out*/) {}

void read_extras(const Node& object, Stack& stack) {
  std::string version = "0.0";
  read_field(object, "nccl_version", version, Need::optional);
  stack.nccl_version = object.parsed(version, parse_nccl_version);
}

void read_extras(const Node& object, Position& position) {
  std::optional<StepIndex> step;
  read_field(object, "step", step, Need::optional);
  position.step = step.value_or(kNoStep);
}

void read_extras(const Node& object, Diagnosis& diagnosis) {
  for (const Wait& wait : diagnosis.waits) {
    if (std::max(wait.from, wait.to) >= diagnosis.positions.size()) {
      object.fail("a wait refers to a position that is not there");
    }
  }
}

/// A report that is older than the field `obstacle` says only in words why a case was skipped.
Obstacle obstacle_in(std::string_view reason) {
  if (contains(reason, "--max-memory")) return Obstacle::limit;
  const bool lacked_memory =
      contains(reason, " of memory, and ") || reason.starts_with("its buffers do not fit");
  return lacked_memory ? Obstacle::memory : Obstacle::unsupported;
}

void read_extras(const Node& object, Result& result) {
  for (const auto& [outcome, count] : result.runs) {
    if (count < 0) object.fail("a number of runs is negative");
  }
  if (result.hang) decode(object, result.hang->diagnosis);
  if (result.status == Status::skip && !object.value.contains("obstacle"))
    result.obstacle = obstacle_in(result.reason);
}

/// Such a report also says only in words why its run could not start.
Obstacle obstacle_to_start_in(std::string_view reason) {
  if (reason.starts_with("interrupted")) return Obstacle::interrupted;
  constexpr std::array kSignsOfSoftware{"--nccl",         "--devices",      "cannot load",
                                        "was built with", "ncclGetVersion", "or later is needed"};
  const bool is_software =
      std::ranges::any_of(kSignsOfSoftware, [&](const char* sign) { return contains(reason, sign); });
  return is_software ? Obstacle::software : Obstacle::none;
}

void read_extras(const Node& object, Report& report) {
  read_field(object, "results", report.results, Need::required);
  if (report.partial && report.stack.gpus.empty() && !object.value.contains("obstacle"))
    report.obstacle = obstacle_to_start_in(report.stopped_because);
  // A report that is older than this field says only in words that --fail-fast stopped its run.
  if (!object.value.contains("stopped_by_fail_fast"))
    report.stopped_by_fail_fast = report.partial && report.stopped_because.ends_with("--fail-fast was given");
  for (const int process : report.rank_process) {
    if (process < 0 || process > std::ssize(report.other_stacks)) {
      object.fail(strformat("rank_process: there is no process {}", process));
    }
  }
}

template <class Integer>
bool fits(const Tree& value) {
  if (value.is_number_unsigned()) return std::in_range<Integer>(value.get<std::uint64_t>());
  // Tools that hold every number as a double write 2 back as 2.0.
  const bool whole =
      value.is_number() && std::abs(value.get<double>()) <= 0x1p53 && value == value.get<std::int64_t>();
  return whole && std::in_range<Integer>(value.get<std::int64_t>());
}

template <class Word>
Word decode_word(const Node& node, const std::string& text) {
  if constexpr (std::is_enum_v<Word>) {
    return node.parsed(text, [](const std::string& word) { return parse_enum<Word>(word, "value"); });
  } else {
    return text;
  }
}

template <class T>
void decode(const Node& node, T& out) {
  const Tree& value = node.value;
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, std::string>) {
    node.expect(value.is_string(), "text");
    out = decode_word<T>(node, value.get_ref<const std::string&>());
  } else if constexpr (std::is_same_v<T, bool>) {
    node.expect(value.is_boolean(), "true or false");
    out = value.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    node.expect(fits<T>(value), "a whole number in range");
    out = value.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    node.expect(value.is_number() && value >= 0.0 && value <= 1e18, "a number from 0 to 1e18");
    out = value.get<T>();
  } else if constexpr (OptionalValue<T>) {
    if (!value.is_null()) decode(node, out.emplace(typename T::value_type{}));
  } else if constexpr (ListValue<T>) {
    node.expect(value.is_array(), "a list");
    for (std::size_t i = 0; i < value.size(); ++i) decode(Node{value[i], &node, "", i}, out.emplace_back());
  } else if constexpr (MapValue<T>) {
    node.expect(value.is_object(), "an object");
    for (const auto& [key, element] : value.get_ref<const Tree::object_t&>()) {
      decode(Node{element, &node, key}, out[decode_word<typename T::key_type>(node, key)]);
    }
  } else {
    node.expect(value.is_object(), "an object");
    for_each_field(Of<T>(), [&](const char* name, auto member, Need need = Need::optional) {
      read_field(node, name, out.*member, need);
    });
    read_extras(node, out);
  }
}

/// Runs before the parser, whose tree can take fifty times the memory of the text.
void check_limits(std::string_view text) {
  std::size_t depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"';
      continue;
    }
    in_string = c == '"';
    const bool opens = c == '[' || c == '{';
    if (opens && ++depth > limits::kReportNesting) {
      throw InputError(strformat("nested deeper than the limit of {}", limits::kReportNesting));
    }
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if ((opens || c == ',') && ++values > limits::kReportValues) {
      throw InputError(strformat("more values than the limit of {}", limits::kReportValues));
    }
  }
}

Tree parse_tree(std::string_view text) {
  const std::string_view content = trim(text);
  if (content.empty()) throw InputError("the file is empty");
  if (content.starts_with('<')) throw InputError("HTML or XML; give the file that --json wrote");
  if (!content.starts_with('{')) throw InputError("not a JSON report; give the file that --json wrote");
  check_limits(text);
  try {
    return Tree::parse(text);
  } catch (const Tree::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.ID] parse error at line ..."
    throw InputError(strformat("{}: {}", content.ends_with('}') ? "not valid JSON" : "cut short, or not JSON",
                               excerpt(what.substr(what.find(' ') + 1), 200)));
  }
}

void check_kind(const Node& root) {
  if (!root.value.contains("schema")) root.fail("JSON, but not a report of nccl-scenarios (no 'schema')");
  std::uint32_t schema = 0;
  read_field(root, "schema", schema, Need::required);
  if (schema != kSchema) {
    root.fail(strformat("schema {}, but this version reads schema {}{}", schema, kSchema,
                        schema > kSchema ? "; use a newer nccl-scenarios" : ""));
  }
  std::string kind;
  read_field(root, "kind", kind, Need::required);
  if (kind == "libraries")
    root.fail("it holds a report for each library; take one out, as jq '.reports[0]' does");
  if (kind != "run") root.fail(strformat("the output of {}, not a report of run or bench", excerpt(kind)));
}

/// zlib passes on a file that is not compressed as it is.
std::string read_gunzipped(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose);
  std::string bytes;
  std::array<char, 1U << 16U> block{};
  for (int got = 0; file && (got = gzread(file.get(), block.data(), block.size())) > 0;) {
    if (bytes.append(block.data(), got).size() > limits::kReportBytes)
      throw InputError(
          strformat("{}: larger than the limit of {}", path, format_bytes(limits::kReportBytes)));
  }
  int status = Z_ERRNO;
  if (file) gzerror(file.get(), &status);
  if (status == Z_ERRNO)
    throw InputError(strformat("cannot read {}: {}", path, std::generic_category().message(errno)));
  if (status != Z_OK) throw InputError(path + ": a gzip file that is damaged or cut short");
  return bytes;
}

}  // namespace

Report parse_report(std::string_view bytes, const std::string& name) {
  const std::string text = decode_text(bytes, name);
  try {
    const Tree tree = parse_tree(text);
    const Node root{tree};
    check_kind(root);
    Report report;
    decode(root, report);
    return report;
  } catch (const InputError& error) {
    throw InputError(strformat("{}: {}", name, error.what()));
  }
}

Report read_report(const std::string& path) {
  return parse_report(read_gunzipped(path), path == "-" ? "standard input" : path);
}

}  // namespace scn
