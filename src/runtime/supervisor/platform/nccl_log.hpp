#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn {

/// The transports that a log of NCCL_DEBUG=INFO shows to be connected, such as "P2P" and "NET/IB".
std::vector<std::string> transports_in(std::string_view log);

/// The last few of the log's WARN lines.
std::string warnings_in(std::string_view log);

/// NCCL tells only its log which transports it chose. This collects that log in a temporary folder.
class CapturedLog {
 public:
  /// Captures nothing unless `wanted`, or if no folder can be made.
  explicit CapturedLog(bool wanted);
  ~CapturedLog();
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;

  /// The variables that a worker needs to write here.
  [[nodiscard]] Environment environment() const;

  /// What this host's workers have written so far.
  [[nodiscard]] std::string text() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace scn
