#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Lays out the statements of an exported program: loops for what repeats, one copy for ranks that agree.
namespace scn {

inline constexpr std::string_view kPeerVariable = "peer";

struct CodeStatement {
  std::string comment;
  std::string code;         ///< one or more lines that declare nothing
  std::uint32_t line = 0;   ///< in the scenario; orders the statements of different ranks
  std::optional<int> peer;  ///< if set, kPeerVariable in `code` stands for it
};

/// One thread's statements.
std::string fold_thread(const std::vector<CodeStatement>& statements, int rank, int ranks);

/// Every rank's statements, under conditions on `rank` where they differ.
std::string fold_ranks(const std::vector<std::vector<CodeStatement>>& by_rank);

}  // namespace scn
