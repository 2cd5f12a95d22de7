#pragma once

#include <variant>

#include "scenarios/evidence/console/console.hpp"
#include "scenarios/evidence/flight_recorder/dump.hpp"
#include "scenarios/evidence/nccl_log/log_reader.hpp"
#include "scenarios/evidence/ras/ras.hpp"
#include "scenarios/evidence/recording/code_location.hpp"
#include "scenarios/evidence/stacks/stacks.hpp"

namespace scn::evidence {

/// Collects files of any kind, telling them apart by content. One that is of no use is skipped, and the
/// coverage says why.
class Evidence {
 public:
  /// Calls `work` with each number below `count`, on any threads, and returns when all calls have.
  using ForEach = std::function<void(std::size_t count, const std::function<void(std::size_t)>& work)>;

  /// Files, folders with all below them, or "-". Throws InputError if one of the paths does not exist.
  void add_paths(const std::vector<std::string>& paths, const ForEach& for_each);
  /// One file, which messages call `name`.
  void add_file(const std::string& name, const std::string& path);

  /// Leaves out the recordings of every run but that of this process, such as "node1:4711".
  void keep_run_of(std::string process) { chosen_process_ = std::move(process); }

  /// A Trace for each run and each kind of evidence. The kinds that show most come last. A new run begins:
  /// - in logs and recordings, with communicators that share no rank with the earlier ones;
  /// - in dumps, after a gap in their times that one run cannot have, or else in another folder;
  /// - in a console, when the launcher starts again, or a timeout comes a whole timeout after the first.
  /// Throws InputError if every file was skipped.
  std::vector<Trace> traces(const recording::Symbolizer& symbolizer = {}) &&;

 private:
  /// A file, as far as it can be read by itself. Texts and bundles have only been opened.
  using Content = std::variant<InputError, Dump, recording::Recording, RasReport, ByteSource>;

  static Content load(const std::string& name, const std::function<ByteSource()>& open);
  void add(const std::string& name, Content content, int depth);
  void add_text(const std::string& name, ByteSource& source);
  std::vector<std::vector<recording::Recording>> take_recorded_runs();

  LogReader logs_;
  ConsoleReader console_;
  RasReader ras_;
  StackReader stacks_;
  Dumps dumps_;
  std::vector<recording::Recording> recordings_;
  std::string chosen_process_;
  std::vector<std::string> skipped_;
  bool has_unknown_text_ = false;
  std::string wrapped_;  ///< a note on the first file that a terminal has wrapped
};

/// Whether this is a regular file that starts like evidence, or like a bundle of it.
bool holds_evidence(const std::string& path);

}  // namespace scn::evidence
