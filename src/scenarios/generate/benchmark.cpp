#include "scenarios/generate/benchmark.hpp"

#include <algorithm>

namespace scn {
namespace {

bool has_operator(BenchCall call) {
  return call == BenchCall::all_reduce || call == BenchCall::reduce_scatter || call == BenchCall::reduce ||
         call == BenchCall::decomposed;
}

/// One line of the table.
class Row {
 public:
  Row(const Benchmark& benchmark, BenchCall call, DataType type, Reduction reduction, std::uint64_t bytes)
      : benchmark_(benchmark), call_(call), type_(type), reduction_(reduction), bytes_(bytes) {}

  [[nodiscard]] std::string name() const {
    const bool in_place =
        benchmark_.in_place && call_ != BenchCall::send_recv && call_ != BenchCall::all_to_all;
    const bool rooted = call_ < BenchCall::send_recv && has_root(find_operation(name_of(call_))->op);
    return strformat("bench/{}[type={}{}{}{},bytes={}]", name_of(call_), name_of(type_),
                     has_operator(call_) ? strformat(",op={}", name_of(reduction_)) : "",
                     rooted ? strformat(",root={}", benchmark_.root) : "", in_place ? ",in_place=yes" : "",
                     bytes_);
  }

  [[nodiscard]] std::string text() const {
    std::string text =
        strformat("# Times {} on scratch buffers, and checks one more call.\n", name_of(call_));
    text += "ranks 1..\ntags bench timed\nrank all:\nwarm_up\n";
    if (call_ != BenchCall::decomposed) return text + timed(name_of(call_), calls("verify=no")) + calls("");
    const auto direct = [&](std::string_view data) { return step(Op::all_reduce, block() + "*ranks", data); };
    const std::string halves =
        step(Op::reduce_scatter, block(), "verify=no") + step(Op::all_gather, block(), "verify=no");
    return text + timed("direct", direct("verify=no")) + timed("decomposed", halves) + direct("payload=1") +
           step(Op::reduce_scatter, block(), "payload=1") + step(Op::all_gather, block(), "input=previous");
  }

 private:
  [[nodiscard]] std::string whole() const { return std::to_string(bytes_ / size_of(type_)); }
  /// A rank's part, which nccl-tests rounds down to 16 bytes.
  [[nodiscard]] std::string block() const {
    return strformat("{0}/ranks/{1}*{1}", whole(), 16 / size_of(type_));
  }

  [[nodiscard]] std::string step(Op op, const std::string& count, std::string_view more) const {
    std::string line = strformat("{} count={} type={}", name_of(op), count, name_of(type_));
    if (reduces(op)) line += strformat(" op={}", name_of(reduction_));
    if (has_root(op)) line += strformat(" root={}", benchmark_.root);
    if (benchmark_.in_place && operation(op).takes(Option::in_place) && more != "input=previous") {
      line += " in_place=yes";
    }
    return strformat("{} {}\n", line, more);
  }

  [[nodiscard]] std::string calls(const std::string& data) const {
    if (call_ == BenchCall::send_recv) {
      return "group_start\n" + step(Op::send, whole(), "to=next " + data) +
             step(Op::recv, whole(), "from=prev " + data) + "group_end\n";
    }
    const Op op = find_operation(name_of(call_))->op;
    const bool whole_buffer = op == Op::all_reduce || op == Op::broadcast || op == Op::reduce;
    return step(op, whole_buffer ? whole() : block(), data);
  }

  /// A tiny all-reduce lines the ranks up before each sample. A barrier would need a launcher.
  [[nodiscard]] std::string timed(std::string_view timer, const std::string& steps) const {
    return strformat(
        "repeat {0}\n{1}end\n"
        "repeat {2}\nall_reduce count=1 verify=no\nstream_sync\n"
        "timer_start {3}\nrepeat {4}\n{1}end\ntimer_stop {3}\nend\n",
        benchmark_.warm_ups, steps, benchmark_.samples, timer, benchmark_.iterations);
  }

  const Benchmark& benchmark_;
  BenchCall call_;
  DataType type_;
  Reduction reduction_;
  std::uint64_t bytes_;
};

std::string folded(std::string_view word) {
  std::string text = lowercase(word);
  std::erase_if(text, [](char c) { return c == '_' || c == '-' || c == '/'; });
  if (text.starts_with("nccl")) text.erase(0, 4);
  if (text.ends_with("perf")) text.erase(text.size() - 4);
  return text;
}

}  // namespace

BenchCall parse_bench_call(std::string_view word) {
  for (const std::string_view name : enum_names(BenchCall{})) {
    if (folded(name) == folded(word)) word = name;
  }
  return parse_enum<BenchCall>(word, "call");
}

std::vector<Case> benchmark_cases(const Benchmark& benchmark) {
  std::vector<std::uint64_t> sizes{benchmark.min_bytes};
  while (benchmark.factor > 1 &&
         std::max<std::uint64_t>(sizes.back() * benchmark.factor, 1) <= benchmark.max_bytes) {
    sizes.push_back(std::max<std::uint64_t>(sizes.back() * benchmark.factor, 1));
  }
  std::vector<Case> cases;
  for (const BenchCall call : benchmark.calls) {
    for (const DataType type : benchmark.types) {
      for (const Reduction reduction :
           has_operator(call) ? benchmark.reductions : std::vector{Reduction::sum}) {
        for (const std::uint64_t bytes : sizes) {
          const Row row(benchmark, call, type, reduction, bytes);
          cases.push_back(case_from_text(row.name(), row.text()));
        }
      }
    }
  }
  return cases;
}

}  // namespace scn
