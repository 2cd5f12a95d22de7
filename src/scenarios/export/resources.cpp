#include "scenarios/export/resources.hpp"

#include <algorithm>
#include <cctype>

namespace scn {
namespace {

std::uint64_t aligned(std::uint64_t bytes) { return (bytes + 255) / 256 * 256; }

std::string_view definition_of(Helper helper) {
  switch (helper) {
    case Helper::output:
      return R"(
// Gives each call a buffer of its own from the thread's arena, starting over when that is used up.
thread_local char* arena;
char* output(size_t bytes) {
  thread_local size_t used = 0;
  if (used + bytes > kArenaBytes) used = 0;
  char* buffer = arena + used;
  used += (bytes + 255) / 256 * 256;
  return buffer;
}
)";
    case Helper::result: return "thread_local char *result, *previous;  // outputs that a later call reads\n";
    case Helper::data: return "thread_local char* data;  // the buffer of an in-place call\n";
    case Helper::pair:
      return "\nstruct Pair { int from, to; };\nusing Pairs = std::initializer_list<Pair>;\n";
    case Helper::init_async:
      return R"(
ncclResult_t init_non_blocking(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return ncclCommInitRankConfig(comm, ranks, id, rank, &config);
}
)";
    case Helper::premul_sum:
      return R"(
// `factor` holds the bits of one element. The operator lasts as long as the communicator.
ncclRedOp_t premul_sum(unsigned long long factor, ncclDataType_t type, ncclComm_t comm) {
  ncclRedOp_t op;
  CHECK(ncclRedOpCreatePreMulSum(&op, &factor, type, ncclScalarHostImmediate, comm));
  return op;
}
)";
    case Helper::poll:
      return R"(
// Polls while a call is in progress. With a limit it gives up at that time, or when a peer has given up.
ncclResult_t poll_comm(ncclComm_t comm, long limit_ms) {
  for (long ms = 0;; ++ms) {
    ncclResult_t state;
    CHECK(ncclCommGetAsyncError(comm, &state));
    if (limit_ms != 0 && (ms >= limit_ms || state == ncclRemoteError || state == ncclSystemError)) return ncclSuccess;
    if (state != ncclInProgress) return state;
    usleep(1000);
  }
}
)";
    case Helper::instantiate:
      return R"(
cudaGraphExec_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));
  return executable;
}
)";
    case Helper::spin:
      return R"(
// Runs for `ns` nanoseconds, or until the flag is set if there is one.
__global__ void spin(unsigned long long ns, volatile int* flag) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns && !(flag && *flag));
}
)";
    case Helper::wait_for:
      return "constexpr unsigned long long kFlagDeadline = 600000000000;  // ten minutes\n";
    case Helper::set: return "\n__global__ void set_flag(volatile int* flag) { *flag = 1; }\n";
    case Helper::lazy:
      return R"ptx(
// A kernel in a module of its own, which CUDA loads at the first launch. This needs CUDA 12.8 or later.
const void* unloaded_kernel() {
  const char* ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry lazy_kernel() { ret; }";
  cudaLibrary_t library;
  cudaKernel_t kernel;
  CHECK(cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cudaLibraryGetKernel(&kernel, library, "lazy_kernel"));
  return kernel;
}
)ptx";
  }
  return {};
}

/// The list of spare buffers for a kind of free, and the call that fills it.
std::pair<std::string_view, std::string_view> spares_for(Op free) {
  if (free == Op::free) return {"spare", "cudaMalloc(&buffer, 2 << 20)"};
  if (free == Op::free_host) return {"spare_host", "cudaMallocHost(&buffer, 2 << 20)"};
  return {"spare_async", "cudaMallocAsync(&buffer, 2 << 20, cudaStreamLegacy)"};
}

}  // namespace

std::string ExportResources::declare(std::string_view kind, const std::string& name,
                                     std::string_view declaration) {
  const auto [entry, is_new] = names_.try_emplace({kind, name});
  std::string& variable = entry->second;
  if (!is_new) return variable;
  variable = strformat("{}_{}", kind, name);
  if (variable == "comm_world") variable = "world";
  if (variable == "stream_main") variable = "stream";
  std::replace_if(
      variable.begin(), variable.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  while (!taken_.insert(variable).second) variable += '_';
  declarations_ += format_arguments(declaration, fmt::make_format_args(variable)) + '\n';
  return variable;
}

std::string ExportResources::comm(CommId id) {
  return declare("comm", program_.comms[id].name, "ncclComm_t {0} = nullptr;");
}

std::string ExportResources::stream(StreamId id) {
  const Stream& stream = program_.streams[id];
  if (stream.kind == StreamKind::legacy) return "cudaStreamLegacy";
  if (stream.kind == StreamKind::per_thread) return "cudaStreamPerThread";
  return declare("stream", stream.name,
                 stream.kind == StreamKind::blocking
                     ? "cudaStream_t {0};\nCHECK(cudaStreamCreate(&{0}));"
                     : "cudaStream_t {0};\nCHECK(cudaStreamCreateWithFlags(&{0}, cudaStreamNonBlocking));");
}

std::string ExportResources::object(const Step& step) {
  const Subject subject = operation(step.op).subject;
  if (subject == Subject::thread) return declare("thread", program_.threads[step.object], "std::thread {0};");
  const std::string& name = program_.objects[step.object];
  if (subject == Subject::graph) return declare("graph", name, "cudaGraphExec_t {0} = nullptr;");
  if (subject == Subject::lock)
    return declare("lock", name, "static std::mutex {0};  // one for the process");
  if (subject == Subject::event)
    return declare("event", name,
                   "cudaEvent_t {0};\nCHECK(cudaEventCreateWithFlags(&{0}, cudaEventDisableTiming));");
  if (subject == Subject::flag)
    return declare("flag", name,
                   "volatile int* {0};\nCHECK(cudaMallocHost((void**)&{0}, sizeof(int)));\n*{0} = 0;");
  return declare("timer", name,
                 "struct {{ cudaEvent_t start, stop; float ms; }} {0};\n"
                 "CHECK(cudaEventCreate(&{0}.start));\nCHECK(cudaEventCreate(&{0}.stop));");
}

std::string ExportResources::registration(CommId id) {
  return declare("registration", program_.comms[id].name, "void* {0} = nullptr;");
}

std::string ExportResources::window(CommId id) {
  return declare("window", program_.comms[id].name, "ncclWindow_t {0} = nullptr;");
}

std::string_view ExportResources::window_flags() const {
  const auto sizes_of = [&](const std::vector<Step>& steps) {
    std::vector<std::tuple<Op, std::uint64_t, int>> sizes;
    for (const Step& step : steps) {
      if (is_transfer(step.op) || is_copy(step.op))
        sizes.emplace_back(step.op, step.bytes(), program_.comms[step.comm].size());
    }
    return sizes;
  };
  const auto like_first = [&, first = sizes_of(program_.steps[0])](const auto& steps) {
    return sizes_of(steps) == first;
  };
  if (std::ranges::all_of(program_.steps, like_first)) return "NCCL_WIN_COLL_SYMMETRIC";
  if (program_.any_step([](const Step& step) { return is_one_sided(step.op); }))
    throw InputError(
        "one-sided calls can be exported only if all ranks make transfers and copies of the same sizes");
  return "NCCL_WIN_DEFAULT";
}

std::string ExportResources::unique_id(CommId id) {
  const auto [entry, is_new] = ids_.try_emplace(id, id_count_);
  if (is_new) id_count_ += std::max(program_.comms[id].scalable_ids(), 1);
  return strformat("shared->ids[{}]", entry->second);
}

std::string ExportResources::input(std::uint64_t bytes) {
  use(Helper::output);
  largest_buffer_ = std::max(largest_buffer_, aligned(bytes));
  return "input";
}

std::string ExportResources::output(std::uint64_t bytes) {
  input(bytes);
  outputs_.add(aligned(bytes));
  return strformat("output({})", bytes);
}

std::string ExportResources::host_buffer(HostMemory memory, std::uint64_t bytes) {
  host_bytes_[memory] = std::max(host_bytes_[memory], aligned(bytes + 1));
  return std::string(name_of(memory));
}

std::string ExportResources::spare(Op free) {
  spares_[free].add(1);
  return strformat("{0}[{0}_taken++]", spares_for(free).first);
}

std::string ExportResources::scratch_pointer() { return declare("new", "buffer", "thread_local void* {0};"); }

std::string ExportResources::lazy_kernel() {
  use(Helper::lazy);
  return declare("lazy", "kernel", "const void* {0} = unloaded_kernel();");
}

std::string ExportResources::calls_issued(CommId id) {
  return declare("issued", std::to_string(id), "std::atomic<bool> {0}{{false}};");
}

std::string ExportResources::barrier(const std::string& name, int ranks) {
  barriers_.emplace(name, ranks);
  return strformat("pthread_barrier_wait(&shared->{});", name);
}

std::string ExportResources::poll(CommId id, std::uint64_t nanoseconds) {
  use(Helper::poll);
  return strformat("CHECK(poll_comm({}, {}));", comm(id), (nanoseconds + 999'999) / 1'000'000);
}

void ExportResources::begin_rank() {
  outputs_.by_this_rank = 0;
  for (auto& [free, demand] : spares_) demand.by_this_rank = 0;
}

std::string ExportResources::definitions() const {
  constexpr std::uint64_t kLargestArena = 1ULL << 30U;
  std::string text;
  if (helpers_.contains(Helper::output)) {
    const std::uint64_t arena = std::min(outputs_.most, std::max(kLargestArena, largest_buffer_));
    std::string bytes = strformat(
        "{}kArenaBytes + {}", program_.threads.size() > 1 ? strformat("{} * ", program_.threads.size()) : "",
        std::max(largest_buffer_, aligned(1)));
    // Early versions want a window to have whole pages.
    if (program_.buffers_from_nccl) bytes = strformat("((({}) >> 21) + 1) << 21", bytes);
    text = strformat("\nconstexpr size_t kArenaBytes = {};\nconstexpr size_t kBufferBytes = {};\n", arena,
                     bytes);
  }
  for (const Helper helper : helpers_) text += definition_of(helper);
  return text;
}

std::string ExportResources::allocations() const {
  std::string text;
  if (helpers_.contains(Helper::output)) {
    const std::size_t arenas = program_.threads.size();
    text = strformat(
        "char* buffers;\nCHECK({}((void**)&buffers, kBufferBytes));\narena = buffers;\n"
        "[[maybe_unused]] const char* input = buffers + {}kArenaBytes;\n",
        program_.buffers_from_nccl ? "ncclMemAlloc" : "cudaMalloc",
        arenas > 1 ? strformat("{} * ", arenas) : "");
  }
  for (const auto& [memory, bytes] : host_bytes_) {
    text += memory == HostMemory::pinned
                ? strformat("void* pinned;\nCHECK(cudaMallocHost(&pinned, {}));\n", bytes)
                : strformat("void* pageable = calloc(1, {});\n", bytes);
  }
  for (const auto& [free, demand] : spares_) {
    const auto [list, allocation] = spares_for(free);
    text += strformat(
        "void* {0}[{1}];\nstd::atomic<int> {0}_taken{{0}};\nfor (void*& buffer : {0}) CHECK({2});\n", list,
        demand.most, allocation);
    if (free == Op::free_async) text += "CHECK(cudaStreamSynchronize(cudaStreamLegacy));\n";
  }
  return text;
}

std::string ExportResources::set_up() const {
  std::string text = declarations_ + allocations();
  const bool spins = helpers_.contains(Helper::spin);
  const bool sets = helpers_.contains(Helper::set);
  if (spins || sets) text += "cudaFuncAttributes loaded;  // loading a kernel later could synchronise\n";
  if (spins) text += "CHECK(cudaFuncGetAttributes(&loaded, spin));\n";
  if (sets) text += "CHECK(cudaFuncGetAttributes(&loaded, set_flag));\n";
  return text;
}

std::string ExportResources::teardown() const {
  std::string graphs;
  std::vector<std::string> comms;
  for (const auto& [key, variable] : names_) {
    if (key.first == "graph") graphs += strformat("if ({0}) CHECK(cudaGraphExecDestroy({0}));\n", variable);
    if (key.first == "comm") comms.push_back(strformat("if ({0}) CHECK(ncclCommDestroy({0}));\n", variable));
  }
  return graphs + join(comms, "");
}

}  // namespace scn
