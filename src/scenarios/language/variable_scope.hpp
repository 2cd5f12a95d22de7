#pragma once

#include <utility>

#include "scenarios/language/scenario.hpp"

namespace scn {

/// The variables that a statement sees. Each value stays at its address until version() changes, so a
/// statement in a loop looks its variables up once and not in every round.
class VariableScope {
 public:
  explicit VariableScope(Bindings bindings) : bindings_(std::move(bindings)) {}

  [[nodiscard]] const Bindings& bindings() const { return bindings_; }
  /// Never 0.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// Returns the value of a new variable, for the caller to set.
  std::string& add(const std::string& name) { return changed()[name]; }
  void remove(const std::string& name) { changed().erase(name); }
  /// Returns the old variables. Their values keep their addresses if they are moved back.
  Bindings replace(Bindings bindings) { return std::exchange(changed(), std::move(bindings)); }

 private:
  Bindings& changed() {
    ++version_;
    return bindings_;
  }

  Bindings bindings_;
  std::uint64_t version_ = 1;
};

}  // namespace scn
