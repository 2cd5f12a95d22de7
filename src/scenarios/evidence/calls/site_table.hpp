#pragma once

#include <functional>
#include <unordered_map>

#include "scenarios/blame/history.hpp"

namespace scn::evidence {

/// Adds a frame to the hash of a stack. Nodes may keep one file under different paths, so only its name
/// counts.
std::uint64_t hash_with_frame(std::uint64_t hash, std::string_view function, std::string_view file, int line);
std::uint64_t hash_of(const CallStack& stack);

/// Gives each distinct stack of a run one site in its history.
class SiteTable {
 public:
  explicit SiteTable(History& history) : sites_(history.sites) {}

  /// `make` is called only if the hash is new. An empty stack has the hash 0, and site 0.
  SiteId add(std::uint64_t hash, const std::function<CallStack()>& make, SiteId captured_at = kNoSite);
  SiteId add(const CallStack& stack) {
    return add(hash_of(stack), [&] { return stack; });
  }

  [[nodiscard]] const Site& operator[](SiteId site) const { return sites_[site]; }

 private:
  std::vector<Site>& sites_;
  std::unordered_map<std::uint64_t, SiteId> known_{{0, kNoSite}};
};

}  // namespace scn::evidence
