#include <algorithm>
#include <array>
#include <unordered_map>

#include "scenarios/evidence/calls/site_table.hpp"
#include "scenarios/evidence/calls/trace_writer.hpp"
#include "scenarios/evidence/flight_recorder/dump.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/program/operations.hpp"

namespace scn::evidence {
namespace {

using Value = PlainData::Value;

/// PyTorch passes the types that NCCL lacks, such as Bool and further 8-bit floats, as bytes.
DataType type_named(std::string_view name) {
  static constexpr auto kNames = spellings("Char", "Byte", "Int", "UInt32", "Long", "UInt64", "Half", "Float",
                                           "Double", "BFloat16", "Float8_e4m3fn", "Float8_e5m2");
  static_assert(kNames.size() == enum_names(DataType{}).size());
  const auto* found = std::ranges::find(kNames, name);
  return found == kNames.end() ? DataType::uint8 : static_cast<DataType>(found - kNames.begin());
}

class DumpReader {
 public:
  DumpReader(Dump& dump, const PlainData& data) : dump_(dump), data_(data) {}

  void run() {
    const Value root = data_.root();
    const Value entries = data_.at(root, "entries");
    const Value config = data_.at(root, "pg_config");
    if (data_.at(root, "version").kind == Value::Kind::none ||
        (entries.kind != Value::Kind::list && config.kind != Value::Kind::dict)) {
      throw InputError("not a flight-recorder dump: it needs 'version', and 'entries' or 'pg_config'");
    }
    for (const char* key : {"nccl_version", "comm_lib_version"}) {
      const std::vector<int> parts = numbers_in(data_.text(data_.at(root, key)));
      if (parts.size() >= 3) dump_.nccl_version = parts[0] * 10000 + parts[1] % 100 * 100 + parts[2] % 100;
    }
    const Value version = data_.at(root, "comm_lib_version");
    dump_.by_hook = version.kind == Value::Kind::text && version.length == 0;
    for_pairs(config, [&](Value name, Value details) {
      Dump::Group& group = dump_.groups[group_named(data_.text(name))];
      group.description = kept(data_.text(data_.at(details, "desc")));
      group.written_ranks = kept(rank_list(data_.at(details, "ranks")));
      group.configured = !group.written_ranks.empty();
    });
    for_pairs(data_.at(root, "pg_status"), [&](Value id, Value status) {
      dump_.status[data_.integer(id)] = {counter(status, "last_enqueued_collective"),
                                         counter(status, "last_completed_collective")};
    });
    std::int64_t expected_record = 0;
    for (const Value entry : data_.items(entries)) {
      const Fields fields = fields_of(entry);
      const std::int64_t record = sane(data_.integer(fields[kRecord], expected_record));
      dump_.from_start = dump_.from_start && record == expected_record++;
      read_entry(fields, record);
    }
    dump_.entries.shrink_to_fit();
    // The hook counts all of a group's calls there, from 0, and not its collectives.
    if (dump_.by_hook && expected_record > 0) dump_.status.clear();
    const auto worked = [](const auto& status) { return status.second.completed > 0; };
    const auto finished = [](const Dump::Entry& entry) { return entry.call.finished; };
    if (std::ranges::any_of(dump_.status, worked) && std::ranges::none_of(dump_.entries, finished)) {
      dump_.from_start = false;
    }
  }

 private:
  // clang-format off
  enum Field : std::uint8_t { kRecord, kGroupId, kGroup, kCollective, kOldSequence, kP2p, kName, kCreated,
                              kInputs, kInputTypes, kOutputs, kOutputTypes, kState, kFrames, kCompleted, kTimeout, kRetired };
  static constexpr auto kKeys = spellings(
      "record_id", "pg_id", "process_group", "collective_seq_id", "seq_id", "p2p_seq_id", "profiling_name",
      "time_created_ns", "input_sizes", "input_dtypes", "output_sizes", "output_dtypes", "state", "frames",
      "time_discovered_completed_ns", "timeout_ms", "retired");
  // clang-format on
  using Fields = std::array<Value, kKeys.size()>;

  template <class Take>
  void for_pairs(Value dict, Take take) const {
    const auto pairs = data_.items(dict);
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) take(pairs[i], pairs[i + 1]);
  }

  [[nodiscard]] Fields fields_of(Value entry) const {
    Fields fields;
    for_pairs(entry, [&](Value key, Value value) {
      const auto* found = std::ranges::find(kKeys, data_.text(key));
      if (found != kKeys.end()) fields[static_cast<std::size_t>(found - kKeys.begin())] = value;
    });
    return fields;
  }

  static std::int64_t sane(std::int64_t number) {
    return std::clamp<std::int64_t>(number, 0, limits::kCallElements);
  }
  [[nodiscard]] std::int64_t counter(Value status, std::string_view key) const {
    return sane(data_.integer(data_.at(status, key)));
  }

  [[nodiscard]] std::string rank_list(Value ranks) const {
    std::string text(data_.text(ranks));
    for (const Value rank : data_.items(ranks)) text += strformat("{} ", data_.integer(rank));
    return text;
  }

  /// A pickle can share one long text among all its groups.
  std::string_view kept(std::string_view text) {
    constexpr std::size_t kMostBytes = 8 * limits::kMemberships;
    kept_bytes_ += text.size();
    if (kept_bytes_ > kMostBytes) {
      throw InputError(strformat("over the limit of {} members of all groups", limits::kMemberships));
    }
    return text;
  }

  CommId group_named(std::string_view name) {
    const auto [entry, fresh] = groups_.try_emplace(name, static_cast<CommId>(dump_.groups.size()));
    if (fresh) dump_.groups.push_back({std::string(name)});
    if (groups_.size() > limits::kEvidenceComms) {
      throw InputError(strformat("over the limit of {} process groups", limits::kEvidenceComms));
    }
    return entry->second;
  }

  void read_entry(const Fields& fields, std::int64_t record) {
    const std::string_view title = data_.text(fields[kName]);
    const std::string_view name = title.substr(title.find(':') + 1);
    const auto group = data_.items(fields[kGroup]);
    if (title.starts_with("gloo:")) {
      ++dump_.gloo_calls;
      dump_.waits_in_gloo |=
          data_.text(fields[kState]) != "completed" && data_.integer(fields[kRetired]) == 0;
      return;
    }
    dump_.by_hook |= title.starts_with("nccl2:");
    // torchcomms describes a group by its backend.
    dump_.numbered_by_process |= group.size() > 1 && title.substr(0, title.find(':')) == data_.text(group[1]);
    dump_.last_completion = std::max(dump_.last_completion, data_.integer(fields[kCompleted]));
    constexpr std::int64_t kLongestTimeoutMs = 1'000'000'000;
    dump_.timeout = std::max(dump_.timeout,
                             std::min(sane(data_.integer(fields[kTimeout])), kLongestTimeoutMs) * 1'000'000);
    Dump::Entry entry{
        .record = record,
        .collective = sane(data_.integer(fields[kCollective], data_.integer(fields[kOldSequence]))),
        .p2p = sane(data_.integer(fields[kP2p])),
        .created = std::max<std::int64_t>(data_.integer(fields[kCreated]), 0)};
    entry.closes_batch = name.ends_with("coalesced") && data_.items(fields[kInputs]).empty();
    if (group.empty() || name.empty() || (!entry.closes_batch && !read_call(fields, name, entry))) {
      ++dump_.not_understood;
      dump_.from_start = false;
      return;
    }
    entry.call.comm = group_named(data_.text(group[0]));
    entry.call.finished = data_.text(fields[kState]) == "completed";
    entry.started = data_.text(fields[kState]) == "started";
    entry.call.origin = stack_of(fields[kFrames]);
    Dump::Group& known = dump_.groups[entry.call.comm];
    known.local_id = data_.integer(fields[kGroupId], -1);
    if (known.description.empty() && group.size() > 1) known.description = kept(data_.text(group[1]));
    dump_.entries.push_back(entry);
  }

  /// A dump has no root or operator. An all-to-all shows only the totals of its uneven parts, and a scatter
  /// has its inputs and outputs swapped in some versions.
  bool read_call(const Fields& fields, std::string_view name, Dump::Entry& entry) {
    const auto [known, fresh] = ops_.try_emplace(name);
    if (fresh) known->second = pytorch_op(name);
    if (!known->second) return false;
    JobCall& call = entry.call;
    call.op = *known->second;
    if (is_p2p(call.op)) {
      const std::vector<int> ends = numbers_in(name);  // "send 0->3", "recv 0<-3"
      if (ends.size() != 2 || ends[1] >= limits::kRanks) return false;
      entry.own_rank = ends[0];
      call.peer = ends[1];
    }
    const std::size_t inputs = data_.items(fields[kInputs]).size();
    const std::size_t outputs = data_.items(fields[kOutputs]).size();
    dump_.by_hook |= call.op == Op::recv && inputs == 0 && outputs > 0;
    // The hook lists a tensor for each rank, and their sizes may differ. All ranks have the same list.
    const std::size_t parts = !dump_.by_hook                                  ? 0
                              : call.op == Op::all_gather && inputs == 1      ? outputs
                              : call.op == Op::reduce_scatter && outputs == 1 ? inputs
                                                                              : 0;
    const bool by_output =
        parts > 1
            ? call.op == Op::all_gather
            : inputs == 0 || (outputs > 0 && (call.op == Op::reduce_scatter || call.op == Op::broadcast));
    const auto types = data_.items(fields[by_output ? kOutputTypes : kInputTypes]);
    call.type = types.empty() ? DataType::uint8 : type_named(data_.text(types[0]));
    call.count = elements(fields[by_output ? kOutputs : kInputs]) / std::max<std::size_t>(parts, 1);
    call.any_size = types.empty() || call.op == Op::all_to_all || call.op == Op::scatter;
    if (call.op == Op::all_to_all) entry.received = elements(fields[kOutputs]);
    // A barrier is an all-reduce of one number, for which the hook shows no tensor.
    if (dump_.by_hook && name == "barrier" && types.empty()) {
      call = JobCall();
      call.count = 1;
    }
    return true;
  }

  [[nodiscard]] std::uint64_t elements(Value tensors) const {
    double total = 0;  // exact up to the limit, and cannot overflow
    for (const Value shape : data_.items(tensors)) {
      double product = 1;
      for (const Value extent : data_.items(shape)) {
        product = std::min<double>(product * static_cast<double>(sane(data_.integer(extent))),
                                   limits::kCallElements);
      }
      total += product;
    }
    return static_cast<std::uint64_t>(std::min<double>(total, limits::kCallElements));
  }

  /// An index into the dump's stacks. A pickle writes each frame once, and then refers to it.
  std::uint32_t stack_of(Value frames) {
    constexpr std::size_t kMostStacks = 1024;
    std::uint64_t hash = 0;
    for (const Value frame : data_.items(frames)) {
      const auto [known, fresh] = frames_.try_emplace(frame.kind == Value::Kind::dict ? frame.number : -1, 0);
      if (fresh) known->second = hash_of(python_frames({&frame, 1}));
      if (known->second != 0) hash = hash * 31 + known->second;
    }
    if (const auto known = stacks_.find(hash); known != stacks_.end()) return known->second;
    if (stacks_.size() == kMostStacks) return 0;
    dump_.written_stacks.push_back(python_frames(data_.items(frames)));
    return stacks_[hash] = static_cast<std::uint32_t>(dump_.written_stacks.size() - 1);
  }

  [[nodiscard]] CallStack python_frames(std::span<const Value> frames) const {
    constexpr std::size_t kLongest = 200;
    constexpr std::size_t kMostFrames = 256;
    CallStack stack;
    for (const Value frame : frames) {
      const std::string_view file = data_.text(data_.at(frame, "filename"));
      if (file.empty() || file.ends_with(".cpp") || file.ends_with(".c") || file.ends_with(".h") ||
          file == "??")
        continue;
      if (stack.size() == kMostFrames) break;
      stack.push_back(
          {std::string(data_.text(data_.at(frame, "name")).substr(0, kLongest)),
           std::string(file.substr(0, kLongest)),
           static_cast<int>(std::clamp<std::int64_t>(data_.integer(data_.at(frame, "line")), 0, INT32_MAX))});
    }
    return stack;
  }

  Dump& dump_;
  const PlainData& data_;
  std::unordered_map<std::string_view, CommId> groups_;
  std::unordered_map<std::string_view, std::optional<Op>> ops_;
  std::unordered_map<std::int64_t, std::uint64_t> frames_;  ///< their hashes
  std::unordered_map<std::uint64_t, std::uint32_t> stacks_{{0, 0}};
  std::size_t kept_bytes_ = 0;
};

}  // namespace

std::vector<int> numbers_in(std::string_view text) {
  std::vector<int> numbers;
  bool inside = false;
  for (const char c : text) {
    const bool digit = c >= '0' && c <= '9';
    if (digit && !inside) {
      if (numbers.size() > limits::kRanks) break;
      numbers.push_back(0);
    }
    if (digit) numbers.back() = std::min(numbers.back() * 10 + (c - '0'), limits::kRanks);
    inside = digit;
  }
  return numbers;
}

Dump read_dump(std::string path, const PlainData& data) {
  Dump dump{.path = std::move(path)};
  DumpReader(dump, data).run();
  return dump;
}

}  // namespace scn::evidence
