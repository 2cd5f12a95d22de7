#pragma once

#include "cli/output_files.hpp"
#include "scenarios/evidence/verdict/verdict.hpp"

namespace scn {

/// The files in which `analyze` and `watch` save a diagnosis.
class AnalysisFiles : public OutputFiles {
 public:
  static Flags flags();

  /// Throws InputError for a path that cannot be written, or that holds evidence.
  explicit AnalysisFiles(const Arguments& arguments, Refuses refuses = Refuses::unwritable_paths);

  /// The content for one of the flags.
  static std::string render(const evidence::JobDiagnosis& analysis, std::string_view flag);

  void save(const evidence::JobDiagnosis& analysis) const;
};

}  // namespace scn
