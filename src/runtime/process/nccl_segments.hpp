#pragma once

#include <unistd.h>

#include <fstream>
#include <string>

namespace scn {

/// Removes the files of shared memory that NCCL has made in a process that is about to end. NCCL unlinks one
/// only once its peer has attached, which a hang may have prevented.
inline void unlink_nccl_segments(int pid) {
  std::ifstream maps(pid == getpid() ? "/proc/self/maps" : "/proc/" + std::to_string(pid) + "/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find("/dev/shm/nccl-");
    // Our own folder there holds the recordings, and is removed by its owner.
    if (path != std::string::npos && !line.ends_with("(deleted)") &&
        line.find("/nccl-scenarios-", path) == std::string::npos)
      unlink(line.c_str() + path);
  }
}

}  // namespace scn
