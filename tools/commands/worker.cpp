#include "runtime/worker/worker.hpp"

#include "cli/command.hpp"

namespace scn {
namespace {

const Registration kWorker({"worker", "", "", [] { return Flags(); },
                            [](const Arguments&) -> Exit { run_worker(); }});

}  // namespace
}  // namespace scn
