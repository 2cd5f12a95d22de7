#pragma once

#include "scenarios/evidence/dump.hpp"
#include "scenarios/evidence/log_reader.hpp"

namespace scn::evidence {

/// Collects files of any kind, telling them apart by content. One that is of no use is skipped, and the
/// coverage says why.
class Evidence {
 public:
  /// A file, a folder with all below it, or "-". Throws InputError if there is no such path.
  void add_path(const std::string& path);
  void add_bytes(const std::string& name, std::string_view bytes);

  /// The runs in the logs, then the job in the dumps. Throws InputError if every file was skipped.
  std::vector<Job> jobs() &&;

 private:
  void add(const std::string& name, const std::function<std::unique_ptr<ByteSource>()>& open);
  void read(const std::string& name, ByteSource& source);

  LogReader logs_;
  std::vector<Dump> dumps_;
  std::vector<std::string> skipped_;
};

/// Whether this is a regular file that starts like an NCCL log or a flight-recorder dump.
bool holds_evidence(const std::string& path);

}  // namespace scn::evidence
