#include <algorithm>

#include "cli/report_flags.hpp"
#include "cli/run_flags.hpp"
#include "runtime/report/bench_table.hpp"
#include "scenarios/generate/benchmark.hpp"
#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

Flags bench_command_flags() {
  return Flags{{"minbytes,b", "SIZE", "The first size, such as 8 or 1M. 8 by default."},
               {"maxbytes,e", "SIZE", "The last size. 128M by default."},
               {"stepfactor,f", "N", "Each size is this many times the one before. 2 by default."},
               {"iters,n", "N", "Timed calls in a sample. 20 by default."},
               {"warmup_iters,w", "N", "Calls before the first sample. 5 by default."},
               {"datatype,d", "TYPE", "Types, separated by commas, or all. float32 by default."},
               {"op,o", "OP", "Operators, separated by commas, or all. sum by default."},
               {"ngpus,g", "N", "Ranks in each process. Without MPI it is the same as --ranks."},
               {"root,r", "RANK", "Of the calls that have one. 0 by default."},
               {"samples", "N", "A row is the median of this many. 5 by default; compare needs at least 3."},
               {"in-place", "", "Uses one buffer for input and output, where the call allows it."}} +
         run_flags() + report_flags();
}

/// The values of a list with commas, each once; "all" stands for every one.
template <class Enum>
std::vector<Enum> parse_list(std::string_view list, Enum (*parse)(std::string_view)) {
  std::vector<Enum> values;
  const auto add = [&](std::string_view word) {
    if (std::ranges::count(values, parse(word)) == 0) values.push_back(parse(word));
  };
  for (const std::string_view word : split(list, ',')) {
    if (lowercase(trim(word)) == "all") {
      std::ranges::for_each(enum_names(Enum{}), add);
    } else {
      add(trim(word));
    }
  }
  return values;
}

std::uint64_t parse_size(std::string_view text) {
  const std::int64_t bytes = parse_quantity(text).value;
  if (bytes >= 0 && static_cast<std::uint64_t>(bytes) <= limits::kElements)
    return static_cast<std::uint64_t>(bytes);
  throw InputError(strformat("a size must be from 0 to {}", format_bytes(limits::kElements)));
}

void read_sizes(const Arguments& arguments, Benchmark& benchmark) {
  const auto least = arguments.parsed("minbytes", parse_size);
  const auto most = arguments.parsed("maxbytes", parse_size);
  benchmark.min_bytes = least.value_or(std::min(benchmark.min_bytes, most.value_or(benchmark.min_bytes)));
  benchmark.max_bytes = most.value_or(std::max(benchmark.max_bytes, benchmark.min_bytes));
  benchmark.factor = static_cast<std::uint64_t>(arguments.integer("stepfactor", 2, 2, 1 << 20));
  if (benchmark.min_bytes > benchmark.max_bytes) throw InputError("--minbytes is larger than --maxbytes");
}

Benchmark read_benchmark(const Arguments& arguments) {
  const auto types = [](std::string_view list) { return parse_list(list, parse_data_type); };
  const auto reductions = [](std::string_view list) {
    return parse_list(lowercase(list) == "all" ? "sum,prod,max,min,avg" : list, parse_reduction);
  };
  Benchmark benchmark{
      .calls = parse_list(arguments.words.empty() ? "all" : join(arguments.words, ","), parse_bench_call),
      .types = arguments.parsed("datatype", types).value_or(std::vector{DataType::float32}),
      .reductions = arguments.parsed("op", reductions).value_or(std::vector{Reduction::sum}),
      .in_place = arguments.has("in-place")};
  read_sizes(arguments, benchmark);
  benchmark.iterations = arguments.integer("iters", benchmark.iterations, 1, 1'000'000);
  benchmark.warm_ups = arguments.integer("warmup_iters", benchmark.warm_ups, 0, 1'000'000);
  benchmark.samples = arguments.integer("samples", benchmark.samples, 1, 10'000);
  benchmark.root = arguments.integer("root", benchmark.root, 0, limits::kRanks - 1);
  return benchmark;
}

Exit bench(const Arguments& arguments) {
  const Benchmark benchmark = read_benchmark(arguments);
  RunOptions options = run_options(arguments);
  if (arguments.has("ngpus")) {
    if (options.ranks != 0) throw InputError("give -g or another number of ranks, not both");
    const int processes = cluster_processes();
    options.ranks =
        processes * static_cast<int>(arguments.integer("ngpus", 1, 1, limits::kRanks / processes));
  }
  BenchTable table;
  return run_cases(benchmark_cases(benchmark), options, arguments, &table);
}

const Registration kBench({"bench", "[CALL...]",
                           "Times collectives and send/recv over a range of sizes, with nccl-tests' flags.",
                           bench_command_flags, bench, "bench all_reduce -b 8 -e 1M -f 8"});

}  // namespace
}  // namespace scn
