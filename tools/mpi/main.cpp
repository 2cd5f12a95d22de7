#include <cstdlib>

#include "cli/run_flags.hpp"
#include "mpi/mpi_cluster.hpp"

namespace {

/// Without PMIx, a launcher's N processes each become an MPI job of one. Each would test only its own node.
/// Returns a complaint if the environment shows that, and otherwise an empty string.
std::string lone_process_of_many() {
  for (const char* variable : {"SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}) {
    const char* value = std::getenv(variable);
    const long launched = value == nullptr ? 0 : std::strtol(value, nullptr, 10);
    if (launched <= 1) continue;
    return scn::strformat(
        "{} processes were started ({}), but MPI sees only this one, so nothing would be tested between "
        "them; "
        "use srun --mpi=pmix, or the mpirun of the MPI that this binary was built with",
        launched, variable);
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  // The other commands, and above all the workers, are no part of the MPI job.
  const bool spreads = !words.empty() && (words[0] == "run" || words[0] == "bench" || words[0] == "fuzz");
  if (!spreads) return scn::run_command_line(words);

  // A launcher gives each process a terminal of its own, wherever the output really goes.
  setenv("TERM", "dumb", 1);
  scn::MpiCluster cluster;
  if (cluster.size() > 1) scn::use_cluster(cluster);
  if (const std::string complaint = cluster.size() == 1 ? lone_process_of_many() : ""; !complaint.empty()) {
    scn::complain(complaint);
    cluster.leave(static_cast<int>(scn::Exit::bad_input));
    return static_cast<int>(scn::Exit::bad_input);
  }
  const int exit_code = scn::run_command_line(words);
  cluster.leave(exit_code);
  return exit_code;
}
