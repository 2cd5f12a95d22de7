#include <map>

#include "manual/scenario_pages.hpp"
#include "scenarios/catalog/catalog.hpp"

namespace scn {
namespace {

constexpr auto kFamilies = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"basic", "Correct programs in the shapes that real jobs have"},
    {"host", "Host barriers and slow ranks"},
    {"p2p", "Order, grouping and first use of sends and receives"},
    {"absent", "A rank that never makes its call"},
    {"mismatch", "Ranks that disagree about a call"},
    {"init", "Creating and splitting communicators"},
    {"comms", "Several communicators at once"},
    {"cuda", "CUDA calls that wait without saying so"},
    {"stream", "Dependencies between streams, too many or too few"},
    {"memory", "Registered buffers and windows"},
    {"graph", "CUDA graphs"},
    {"threads", "Several host threads on a rank"},
    {"teardown", "Abort, destroy and shrink"},
    {"training", "The patterns of training and serving jobs, with their usual mistakes"},
    {"misuse", "Calls that break the rules of the API"},
    {"sharing", "Hangs that need ranks to share a GPU"},
    {"conformance", "Results of every operation, type and size"},
    {"bench", "Timings for `compare`"},
});

constexpr std::string_view kIntroduction = R"(# Catalogue

<!-- Generated from the scenarios: cmake --build build --target update-scenario-pages -->

These scenarios are built into the program. A scenario's full name starts with its family, as in `basic/ring`.
Each broken variant has a fixed twin in the same file.

| Command | Gives |
|---|---|
| `nccl-scenarios show NAME` | A scenario's story and sources, and each variant's steps, verdict and fix |
| `nccl-scenarios list [WORD]` | The variants with their tags. A word or an issue number searches the stories and sources. |
| `nccl-scenarios run NAME` | What the scenario does on this machine |

The verdicts are model-labelled, from NCCL's source and guide and the cited reports; tests hold them to the checker.
[outcomes.md](outcomes.md) has what they did on a GPU.

| Family | Subject | Scenarios |
|---|---|---|
)";

constexpr std::string_view kLimits = R"(
## Reports that cannot be expressed in full

A scenario runs the same library on every rank, in one layout. That leaves out these reports, or the
part named.

| Report | What is left out | Closest scenario |
|---|---|---|
| [NVIDIA/nccl#582](https://github.com/NVIDIA/nccl/issues/582) | No step exhausts GPU memory half-way through an init. The rank stays away instead. | `init/missing-rank` |
| [pytorch/pytorch#50925](https://github.com/pytorch/pytorch/issues/50925) | The `single-thread` layout has no helper thread to free memory between two launches. A thread per GPU opens the same gap. | `cuda/free-on-late-rank` |
| [NVIDIA/nccl#863](https://github.com/NVIDIA/nccl/issues/863), [#1013](https://github.com/NVIDIA/nccl/issues/1013) | A rank can stop calling, but its process does not die. | `teardown/some-ranks-only`, `teardown/abort-order` |
| [NVIDIA/nccl#195](https://github.com/NVIDIA/nccl/issues/195) | It took 128 threads on each GPU. A rank has at most 8 helpers. | `threads/two-communicators` |
| [NVIDIA/nccl#1772](https://github.com/NVIDIA/nccl/issues/1772), [#788](https://github.com/NVIDIA/nccl/issues/788), [#696](https://github.com/NVIDIA/nccl/issues/696), [vllm-project/vllm#52504](https://github.com/vllm-project/vllm/issues/52504) | The calls are here, but the reports concern several nodes or NCCL's network proxy. Run them [under MPI](clusters.md#under-mpi). | `comms/run-ahead`, `p2p/uneven-all-to-all`, `graph/mixed-with-direct` |
| [NVIDIA/nccl#1472](https://github.com/NVIDIA/nccl/issues/1472) | A non-blocking communicator cannot be split. | `misuse/unpolled` |
| [ROCm/rccl#2191](https://github.com/ROCm/rccl/issues/2191), [ROCm/rocm-systems#10796](https://github.com/ROCm/rocm-systems/pull/10796) | They concern RCCL, whose [backend](vendors.md) has not run on AMD hardware. | `comms/same-order-overlap`, `init/nonblocking-timeout` |

Hangs that come from the machine, such as broken peer-to-peer access, a small `/dev/shm` or the wrong network
interface, have no pattern of calls. `run` looks for those first: see [the checks of the platform](nodes.md#checks-of-the-platform).
)";

}  // namespace

std::string catalogue_page() {
  std::map<std::string_view, std::vector<std::string>> unlisted;
  for (const auto& scenario : catalog()) {
    const auto parts = split(scenario->name, '/');
    unlisted[parts.front()].push_back(strformat("`{}`", parts.back()));
  }

  std::string index;
  for (const auto& [family, subject] : kFamilies) {
    const auto members = unlisted.extract(family);
    if (members.empty()) continue;
    index += strformat("| `{}` | {} | {} |\n", family, subject, join(members.mapped(), ", "));
  }
  if (!unlisted.empty()) {
    throw InputError(strformat("the family '{}' needs a line in {}", unlisted.begin()->first, __FILE__));
  }
  return std::string(kIntroduction) + index + std::string(kLimits);
}

}  // namespace scn
