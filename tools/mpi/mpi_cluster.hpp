#pragma once

#include <mpi.h>

#include <list>

#include "runtime/supervisor/pool/cluster.hpp"

namespace scn {

/// MPI_COMM_WORLD. An alarm bounds its first and last MPI calls, and all the others return at once.
class MpiCluster : public Cluster {
 public:
  MpiCluster();

  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] int index() const override { return index_; }
  void send(int to, std::string message) override;
  std::string receive(int from, Duration timeout) override;

  /// Tells the other processes, and ends MPI.
  /// If one of them has fallen silent, it aborts with that exit code instead.
  void leave(int exit_code);

 private:
  struct Transfer {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  bool all_sent();

  int size_ = 0;
  int index_ = 0;
  bool lost_contact_ = false;
  std::list<Transfer> sends_;
  std::list<Transfer> receives_;  ///< one that timed out stays here, since MPI may yet write to it
};

}  // namespace scn
