#pragma once

#include "scenarios/evidence/flight_recorder/dump.hpp"
#include "scenarios/evidence/nccl_log/log_reader.hpp"
#include "scenarios/evidence/recording/places.hpp"

namespace scn::evidence {

/// Collects files of any kind, telling them apart by content. One that is of no use is skipped, and the
/// coverage says why.
class Evidence {
 public:
  /// A file, a folder with all below it, or "-". Throws InputError if there is no such path.
  void add_path(const std::string& path);
  /// One file, which messages call `name`.
  void add_file(const std::string& name, const std::string& path);

  /// The runs in the logs, then the run in the dumps, and then the runs in the recordings. Throws InputError
  /// if every file was skipped.
  std::vector<Trace> traces(const recording::Symbolizer& symbolizer = {}) &&;

 private:
  void read(const std::string& name, ByteSource source);

  LogReader logs_;
  std::vector<Dump> dumps_;
  std::vector<recording::Recording> recordings_;
  std::vector<std::string> skipped_;
};

/// Whether this is a regular file that starts like an NCCL log, a flight-recorder dump or a recording.
bool holds_evidence(const std::string& path);

}  // namespace scn::evidence
