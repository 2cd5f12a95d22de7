#include "cli/run_flags.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <random>
#include <set>

#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

int parse_index(std::string_view digits) {
  digits = trim(digits);
  int value = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc() && end == digits.end() && value >= 0 && value < limits::kRanks) return value;
  throw InputError(
      strformat("'{}' is not a number from 0 to {}; a list is like 0,2 or 0..3", digits, limits::kRanks - 1));
}

/// "0,2" or "0..3".
std::vector<int> parse_indexes(std::string_view text) {
  std::vector<int> all;
  std::set<int> seen;
  for (const std::string_view part : split(text, ',')) {
    const std::size_t dots = part.find("..");
    const int first = parse_index(part.substr(0, dots));
    const int last = dots == std::string_view::npos ? first : parse_index(part.substr(dots + 2));
    if (last < first) throw InputError(strformat("'{}' is an empty range", part));
    for (int index = first; index <= last; ++index) {
      if (!seen.insert(index).second) throw InputError(strformat("{} is listed twice", index));
      all.push_back(index);
    }
  }
  if (all.empty()) throw InputError("the list is empty");
  return all;
}

std::uint64_t parse_memory(std::string_view text) {
  const Quantity quantity = parse_quantity(text);
  if (quantity.unit == Quantity::Unit::none || quantity.value <= 0)
    throw InputError("give a size such as 512MiB");
  return static_cast<std::uint64_t>(quantity.value);
}

void require_sim_version(const std::string& text) try {
  parse_nccl_version(text);
} catch (const InputError&) {
  throw InputError(
      "--nccl has no meaning with --backend sim, except as a version to pretend, such as 2.28.3");
}

void add_joining(const Arguments& arguments, RunOptions& options) {
  if (!arguments.has("rank") && !arguments.has("world-size")) return;
  if (!arguments.has("rank") || !arguments.has("world-size") || std::getenv("NCCL_COMM_ID") == nullptr) {
    throw InputError(
        "--rank and --world-size go together, with NCCL_COMM_ID=HOST:PORT naming rank 0's host; "
        "for a number of ranks on this machine, use --ranks");
  }
  if (options.fresh) throw InputError("processes that join by NCCL_COMM_ID cannot agree on --fresh workers");
  if (arguments.has("ranks")) throw InputError("--world-size takes the place of --ranks");
  options.ranks = static_cast<int>(arguments.integer("world-size", 0, 1, limits::kRanks));
  options.own_ranks = *arguments.parsed("rank", parse_indexes);
  std::sort(options.own_ranks.begin(), options.own_ranks.end());
  if (options.own_ranks.back() >= options.ranks) {
    throw InputError(
        strformat("--rank: there is no rank {} in a world of {}", options.own_ranks.back(), options.ranks));
  }
}

}  // namespace

Duration parse_timeout(std::string_view text) {
  const Duration timeout = parse_duration(text);
  if (timeout <= Duration::zero()) throw InputError("it must be more than zero");
  return timeout;
}

Flags run_flags() {
  return {
      {"backend", "nccl|sim|rccl|hccl",
       "nccl (default), or sim: the same runtime on the CPU, which needs no GPU. rccl and hccl are "
       "experimental: not yet run on AMD or Ascend hardware."},
      {"nccl", "PATH",
       "The NCCL library to load, 2.17 or later. By default the loader's libnccl.so.2, or else that of the "
       "Python environment that holds this program. With --backend rccl or hccl, that library."},
      {"ranks", "N", "Clamped to each scenario's range. By default one per GPU, or 4 on a single GPU."},
      {"devices", "LIST", "The GPUs to use, such as 0,1 or 0..3, among those of CUDA_VISIBLE_DEVICES."},
      {"layout", "LAYOUT",
       "threads (default), processes or single-thread. A scenario that states its own keeps it."},
      {"timeout", "TIME", "How long without progress makes a hang; 10s by default."},
      {"repeat", "N",
       "Runs each case N times, with the ranks starting a little apart, and differently each time."},
      {"skew-seed", "N",
       "Decides how far apart the ranks start. A report gives the seed of the run that it shows."},
      {"fresh", "",
       "Gives every run a new worker process, which is slower and exposes what happens on first use."},
      {"one-at-a-time", "", "Never runs cases side by side, as it otherwise does on separate GPUs."},
      {"require-gpus", "N", "Fails a node that shows fewer GPUs."},
      {"max-memory", "SIZE", "Skips cases whose buffers, over all ranks, are larger."},
      {"sim-seed", "N", "Varies sim's timing, buffering and overlap; 0 (default) does not."},
      {"rank", "LIST", "This process's ranks, in a job whose processes meet at NCCL_COMM_ID."},
      {"world-size", "N", "The number of ranks in that job."},
  };
}

RunOptions run_options(const Arguments& arguments) {
  constexpr int kMostRepeats = 1'000'000;
  RunOptions options;
  options.backend = arguments.choice<BackendKind>("backend", "backend").value_or(options.backend);
  options.nccl_path = arguments.text("nccl");
  options.ranks = static_cast<int>(arguments.integer("ranks", 0, 1, limits::kRanks));
  options.devices = arguments.parsed("devices", parse_indexes).value_or(options.devices);
  options.layout = arguments.choice<Layout>("layout", "layout").value_or(options.layout);
  options.timeout = arguments.parsed("timeout", parse_timeout).value_or(options.timeout);
  options.repeat = static_cast<int>(arguments.integer("repeat", 1, 1, kMostRepeats));
  options.layout_given = arguments.has("layout");
  options.timeout_given = arguments.has("timeout");
  options.fresh = arguments.has("fresh");
  options.one_at_a_time = arguments.has("one-at-a-time");
  if (arguments.has("skew-seed") || options.repeat > 1)
    options.skew_seed = arguments.integer("skew-seed", std::random_device()(), 0, INT64_MAX / 2);
  options.require_gpus = static_cast<int>(arguments.integer("require-gpus", 0, 0, limits::kRanks));
  options.max_memory = arguments.parsed("max-memory", parse_memory).value_or(0);
  options.sim_seed = static_cast<std::uint64_t>(arguments.integer("sim-seed", 0, 0, INT64_MAX));
  add_joining(arguments, options);
  const bool sim = options.backend == BackendKind::sim;
  for (const std::string& library : arguments.all("nccl")) {
    if (library.empty()) throw InputError("--nccl: the value is empty");
    if (sim) require_sim_version(library);
  }
  if (!sim && arguments.has("sim-seed")) throw InputError("--sim-seed needs --backend sim");
  return options;
}

}  // namespace scn
