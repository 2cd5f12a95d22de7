#pragma once

#include "scenarios/language/scenario.hpp"

namespace scn {

enum class BenchCall : std::uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  reduce,
  all_to_all,
  gather,
  scatter,
  send_recv,
  decomposed  ///< an all-reduce, directly and as reduce-scatter then all-gather
};
constexpr auto enum_names(BenchCall /*tag*/) {
  return spellings("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all",
                   "gather", "scatter", "send_recv", "decomposed");
}

/// Also takes NCCL's and nccl-tests' names, such as ncclAllReduce, alltoall_perf and sendrecv.
BenchCall parse_bench_call(std::string_view word);

struct Benchmark {
  std::vector<BenchCall> calls;
  std::vector<DataType> types;
  std::vector<Reduction> reductions;
  std::uint64_t min_bytes = 8;  ///< of the larger buffer, as nccl-tests counts them
  std::uint64_t max_bytes = 128U << 20U;
  std::uint64_t factor = 2;
  std::int64_t iterations = 20;  ///< in a sample
  std::int64_t warm_ups = 5;
  std::int64_t samples = 5;
  std::int64_t root = 0;
  bool in_place = false;
};

/// A case for each call, type, operator and size, so that one that fails or does not fit costs only its row.
std::vector<Case> benchmark_cases(const Benchmark& benchmark);

}  // namespace scn
