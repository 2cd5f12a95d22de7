#pragma once

#include <cstddef>
#include <cstdint>

#include "scenarios/program/limits.hpp"

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

/// The most that `analyze` takes. A dump is measured before it is read, so refusing one takes little memory.
/// Logs are streamed, so their limits apply only once that much has been read.
namespace scn::limits {
inline constexpr std::size_t kLogLineBytes = 1U << 20U;  ///< a longer line is read in pieces
inline constexpr std::uint64_t kLogLines = 2'000'000'000;
inline constexpr std::uint64_t kEvidenceCalls = 200'000'000;
inline constexpr std::size_t kEvidenceComms = 65'000;
inline constexpr std::size_t kMemberships = 4'000'000;
/// These cost memory, and a line of a log can claim any number.
inline constexpr std::size_t kUnseenMemberships = 300'000;
/// If more ranks left no evidence, only a mismatch is looked for.
inline constexpr std::ptrdiff_t kUnseenRanksModelled = 32'768;
inline constexpr std::uint64_t kCallElements = (1ULL << 40U) - 1;
inline constexpr std::size_t kDumpBytes = 64U << 20U;
inline constexpr std::size_t kDumpValues = 12'000'000;
inline constexpr std::size_t kDumpNesting = 64;
inline constexpr std::uint64_t kBundleBytes = 64ULL << 30U;
inline constexpr std::size_t kBundleFiles = 1'000'000;
inline constexpr int kBundleNesting = 4;
/// Of the messages that are kept from consoles.
inline constexpr std::size_t kMessages = 4'000'000;
/// Throws InputError if so many members left no evidence that modelling them would exhaust the memory.
inline void check_unseen(std::size_t members) {
  if (members <= kUnseenMemberships) return;
  throw InputError(strformat(
      "over the limit of {} members of all communicators that left no evidence; give more ranks' files",
      kUnseenMemberships));
}

}  // namespace scn::limits
