#include "scenarios/export/export.hpp"

#include <algorithm>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/export/calls.hpp"
#include "scenarios/export/text.hpp"
#include "scenarios/program/gpu_room.hpp"
#include "scenarios/program/gpu_sharing.hpp"
#include "scenarios/support/units.hpp"
#include "scenarios/support/version.hpp"

namespace scn {
namespace {

constexpr std::string_view kChecks = R"(
#define CHECK(call) check(call, __LINE__)
void fail(int line, const char* message) {
  fprintf(stderr, "failed at line %d: %s\n", line, message);
  _exit(1);
}
void check(cudaError_t status, int line) {
  if (status != cudaSuccess) fail(line, cudaGetErrorString(status));
}
void check(ncclResult_t status, int line) {
  if (status != ncclSuccess && status != ncclInProgress) fail(line, ncclGetErrorString(status));
}
)";

constexpr std::string_view kCountGpus = R"(
// Asks in a child process, since CUDA reads its settings only once.
int count_gpus() {
  int count = 0;
  if (fork() == 0) _exit(cudaGetDeviceCount(&count) == cudaSuccess ? count : 0);
  wait(&count);
  return WEXITSTATUS(count);
}
)";

constexpr std::string_view kStartThreads = R"(std::thread threads[kRanks];
for (int rank = 0; rank < kRanks; ++rank) threads[rank] = std::thread(run_rank, rank, gpus);
for (std::thread& thread : threads) thread.join();
)";

constexpr std::string_view kStartProcesses = R"(for (int rank = 0; rank < kRanks; ++rank) {
  if (fork() != 0) continue;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (gpus < kRanks) setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), 0);
  run_rank(rank, gpus);
  _exit(0);
}
for (int status; wait(&status) > 0;) {
  if (status != 0) fail(__LINE__, "a rank failed");
}
)";

std::string comment(std::string_view prose) {
  const std::string wrapped = wrap(join(split(prose, '\n'), " "), 0, kPageWidth);
  std::string text;
  for (const std::string_view line : split(trim(wrapped), '\n')) text += comment_line(line);
  return text;
}

void refuse_unless(bool expressible, const Case& the_case, std::string_view reason) {
  if (!expressible) throw InputError(strformat("cannot export {}: {}", the_case.name(), reason));
}

void refuse_by_form(const Case& the_case, const Program& program, Layout layout) {
  constexpr int kMostRanks = 128;
  constexpr std::size_t kMostSteps = 1'000'000;
  std::size_t steps = 0;
  for (const auto& list : program.steps) steps += list.size();
  refuse_unless(
      program.ranks() <= kMostRanks && steps <= kMostSteps, the_case,
      strformat("a program for one machine takes up to {} ranks and {} steps; `reproduce` shrinks it",
                kMostRanks, kMostSteps));
  refuse_unless(layout != Layout::single_thread, the_case,
                "an exported program has a thread or a process for each rank, not the single-thread layout");
  refuse_unless(the_case.layout.value_or(layout) == layout, the_case,
                strformat("it makes sense only in the {} layout", name_of(the_case.layout.value_or(layout))));
}

bool is_stale_read(const Program& program, const Diagnosis& diagnosis) {
  return diagnosis.cause == Cause::race &&
         std::ranges::any_of(diagnosis.positions, [&](const Position& position) {
           return position.step != kNoStep && program.steps_of(position.rank)[position.step].input != kNoStep;
         });
}

class Exporter {
 public:
  Exporter(const Case& the_case, const Program& program, Layout layout)
      : case_(the_case), program_(program), layout_(layout), resources_(program) {}

  std::string run(Verdict verdict) && {
    // These two come first: they find out what the rest must declare.
    const std::string init = export_init(program_, resources_);
    const std::string steps = export_steps(program_, resources_);
    const std::string rest = shared_state() + std::string(kChecks) + resources_.definitions() +
                             rank_function(init, steps) + std::string(kCountGpus) + main_function();
    return opening(verdict) + includes() + rest;
  }

 private:
  [[nodiscard]] bool threaded() const { return layout_ == Layout::threads; }

  [[nodiscard]] std::string on_one_gpu() const {
    if (case_.needs.separate_gpus) return "It needs a GPU for each rank.";
    if (!threaded()) return "With fewer GPUs than ranks, ranks share them.";
    const Deployment shared{.device_of = std::vector<int>(program_.steps.size(), 0)};
    const bool sharing_hangs = check(program_, shared).diagnosis.cause == Cause::sharing;
    return std::string("With fewer GPUs than ranks, ranks share them, which takes NCCL 2.30 or later.") +
           (sharing_hangs ? " These calls can then hang merely because the threads share a CUDA context."
                          : "");
  }

  [[nodiscard]] std::string opening(Verdict verdict) const {
    std::string text = comment(strformat("{}, exported by nccl-scenarios {}: {}, a {} each. Predicted: {}.",
                                         case_.name(), tool_version(), counted(program_.steps.size(), "rank"),
                                         threaded() ? "thread" : "process", name_of(verdict)));
    if (!case_.scenario->story.empty()) text += "//\n" + comment(case_.scenario->story);
    text +=
        "//\n" + comment("It prints \"completed\" unless it hangs or fails. It does not check the data. " +
                         on_one_gpu());
    if (case_.needs.nccl != 0)
      text += comment("It is meant for NCCL " + format_nccl_version(case_.needs.nccl) + " or later.");
    return text + "//\n//   nvcc -o repro repro.cu -lnccl && timeout 60 ./repro\n\n";
  }

  [[nodiscard]] std::string includes() const {
    std::string text;
    const auto include = [&](std::string_view headers) {
      for (const std::string_view header : split(headers, ' ')) text += strformat("#include <{}>\n", header);
    };
    include("cuda_runtime.h nccl.h pthread.h sys/wait.h unistd.h");
    if (!threaded()) include("sys/mman.h sys/prctl.h string");
    include("atomic cstdio cstdlib mutex thread");
    if (const int needed = oldest_nccl(program_); needed > oldest_nccl(Program{})) {
      text +=
          strformat("\n#if NCCL_VERSION_CODE < {}\n#error \"These calls need NCCL {} or later\"\n#endif\n",
                    needed, format_nccl_version(needed));
    }
    return text;
  }

  [[nodiscard]] std::string shared_state() const {
    std::vector<std::string_view> barriers;
    for (const auto& [name, ranks] : resources_.barriers()) barriers.emplace_back(name);
    return strformat(
        "\nconstexpr int kRanks = {};\n\nstruct Shared {{\n  ncclUniqueId ids[{}];\n"
        "  pthread_barrier_t {};\n  std::atomic<int> finished{{0}};\n}} *shared;\n",
        program_.ranks(), std::max<std::size_t>(resources_.unique_ids(), 1), join(barriers, ", "));
  }

  [[nodiscard]] std::string rank_function(const std::string& init, const std::string& steps) const {
    const std::string next_phase = "pthread_barrier_wait(&shared->phase);\n";
    const bool one_leaves = program_.any_step([](const Step& step) { return step.op == Op::exit; });
    std::string settings;
    for (const auto& [rank, variables] : program_.rank_environments) {
      for (const auto& [name, value] : variables)
        settings += strformat("if (rank == {}) setenv({}, {}, 1);\n", rank, string_literal(name),
                              string_literal(value));
    }
    const std::string body =
        settings + "CHECK(cudaSetDevice(rank % gpus));\n" + resources_.set_up() +
        "if (rank == 0) {\n  for (ncclUniqueId& id : shared->ids) CHECK(ncclGetUniqueId(&id));\n}\n" +
        next_phase + init + next_phase + '\n' + steps +
        "\nprintf(\"rank %d finished its steps\\n\", rank);\n"
        "// This is no barrier, so that a finished rank does not look like one that is stuck in a barrier.\n"
        "for (++shared->finished; shared->finished < kRanks;) usleep(1000);\n" +
        (one_leaves ? "" : resources_.teardown());
    return "\nvoid run_rank(int rank, int gpus) {\n" + indented(body) + "}\n";
  }

  [[nodiscard]] std::string sharing() const {
    if (case_.needs.separate_gpus)
      return "if (gpus < kRanks) fail(__LINE__, \"this needs a GPU for each rank\");\n";
    std::string text;
    const auto set = [&](std::string_view name, std::string_view value) {
      text += strformat("setenv(\"{}\", \"{}\", 0);\n", name, value);
    };
    if (threaded()) {
      text = strformat(
          "int version;\nCHECK(ncclGetVersion(&version));\n"
          "if (version < {}) fail(__LINE__, \"this needs a GPU for each rank, or NCCL 2.30 or later\");\n",
          kNcclSharesGpus);
    }
    // Processes pass for hosts of their own, which any NCCL accepts.
    const GpuSharing how{.by_nccl = threaded(), .one_context = threaded(), .loopback = !threaded()};
    for (const auto& [name, value] : settings_for(how)) set(name, value);
    // The GPU is not known yet, so the limit suits a small one.
    constexpr int kMultiprocessorsOfT4 = 40;
    if (const auto limit = cta_limit(program_.ranks(), kernels_per_rank(program_), kMultiprocessorsOfT4))
      set("NCCL_MAX_CTAS", std::to_string(*limit));
    return "if (gpus < kRanks) {\n" + indented(text) + "}\n";
  }

  [[nodiscard]] std::string main_function() const {
    std::string body = "setlinebuf(stdout);\n";
    for (const auto& [name, value] : program_.environment) {
      body += strformat("setenv({}, {}, 1);\n", string_literal(name), string_literal(value));
    }
    body += case_.needs.shared_gpu ? "const int gpus = count_gpus() > 0;  // all ranks on one\n"
                                   : "const int gpus = count_gpus();\n";
    body += "if (gpus == 0) fail(__LINE__, \"no usable GPU\");\n" + sharing();
    body += threaded() ? "shared = new Shared;\n"
                       : "shared = (Shared*)mmap(0, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | "
                         "MAP_ANONYMOUS, -1, 0);\n"
                         "pthread_barrierattr_t across;\npthread_barrierattr_init(&across);\n"
                         "pthread_barrierattr_setpshared(&across, PTHREAD_PROCESS_SHARED);\n";
    for (const auto& [barrier, ranks] : resources_.barriers()) {
      body += strformat("pthread_barrier_init(&shared->{}, {}, {});\n", barrier,
                        threaded() ? "nullptr" : "&across", ranks == 0 ? "kRanks" : std::to_string(ranks));
    }
    body += threaded() ? kStartThreads : kStartProcesses;
    return "\nint main() {\n" + indented(body + "puts(\"completed\");\n") + "}\n";
  }

  const Case& case_;
  const Program& program_;
  Layout layout_;
  ExportResources resources_;
};

}  // namespace

std::string export_program(const Case& the_case, const Program& program, Layout layout) {
  refuse_by_form(the_case, program, layout);
  const Prediction prediction = check(program, {.layout = layout});
  refuse_unless(
      !is_stale_read(program, prediction.diagnosis), the_case,
      "its fault is wrong data, which an exported program does not check, so it would seem to pass");
  return Exporter(the_case, program, layout).run(prediction.verdict);
}

}  // namespace scn
