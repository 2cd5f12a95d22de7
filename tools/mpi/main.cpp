#include <cstdlib>

#include "cli/run_flags.hpp"
#include "mpi/mpi_cluster.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  // The other commands, and above all the workers, are no part of the MPI job.
  const bool spreads = !words.empty() && (words[0] == "run" || words[0] == "bench" || words[0] == "fuzz");
  if (!spreads) return scn::run_command_line(words);

  // A launcher gives each process a terminal of its own, wherever the output really goes.
  setenv("TERM", "dumb", 1);
  scn::MpiCluster cluster;
  if (cluster.size() > 1) scn::use_cluster(cluster);
  const int exit_code = scn::run_command_line(words);
  cluster.leave(exit_code);
  return exit_code;
}
