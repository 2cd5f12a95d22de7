#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "scenarios/evidence/evidence.hpp"
#include "scenarios/support/files.hpp"

namespace scn::evidence {

/// Adds a file that exists only in memory.
inline void add_bytes(Evidence& evidence, const std::string& name, std::string_view bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(fdopen(memfd_create("evidence", 0), "w"),
                                                             std::fclose);
  if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0)
    throw std::runtime_error("cannot write a file in memory");
  evidence.add_file(name, strformat("/proc/self/fd/{}", fileno(file.get())));
}

}  // namespace scn::evidence
