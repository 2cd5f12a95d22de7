#pragma once

#include "runtime/supervisor/runner.hpp"
#include "scenarios/generate/random_program.hpp"

namespace scn {

struct FuzzOptions {
  std::uint64_t seed = 0;
  Duration duration = Duration::max();
  std::int64_t count = INT64_MAX;
  std::int64_t max_failures = 0;
  Verdict verdict = Verdict::ok;
  int cold_percent = 0;
  std::string folder;  ///< for the programs that fail
};

/// Feeds a run with random programs until a limit is reached, and saves each one that fails as a scenario.
class Fuzzer : public CaseFeed {
 public:
  /// Throws InputError if nothing could be saved in the folder.
  explicit Fuzzer(FuzzOptions options);

  std::optional<Case> next(const Runner& runner) override;
  void case_ended(const Case& the_case, Result& result) override;

 private:
  using Clock = std::chrono::steady_clock;

  void start(const Runner& runner);
  [[nodiscard]] std::string path_for(const std::string& name) const;

  FuzzOptions options_;
  RandomSearch search_;
  Clock::time_point started_;
  std::int64_t made_ = 0;
  std::int64_t failures_ = 0;
};

}  // namespace scn
