#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace scn::evidence {

/// Numbers, strings, lists and dictionaries from a pickle or JSON file. A pickle shares and even nests values
/// in themselves, which a tree such as nlohmann::json would have to copy without end.
///
/// Errors are InputError with the cause; the caller adds the file's name.
class PlainData {
 public:
  struct Value {
    enum class Kind : std::uint8_t { none, integer, text, list, dict };
    Kind kind = Kind::none;
    std::uint32_t length = 0;  ///< of a text
    std::int64_t number = 0;   ///< the integer, or where the text or container is kept
  };

  /// Refuses every instruction that would look up a name or construct an object.
  static PlainData from_pickle(std::string bytes);
  static PlainData from_json(std::string_view text);

  [[nodiscard]] Value root() const { return root_; }
  /// A dictionary's keys and values alternate. Each of these gives nothing for a value of another kind.
  [[nodiscard]] std::span<const Value> items(Value container) const;
  [[nodiscard]] std::string_view text(Value value) const;
  [[nodiscard]] Value at(Value dict, std::string_view key) const;
  /// Also takes digits in a string, as JSON dumps have them.
  [[nodiscard]] std::int64_t integer(Value value, std::int64_t fallback = 0) const;

 private:
  friend class Unpickler;
  friend class JsonReader;

  /// Readers count `values_` before they build any, since a value takes far more memory than its bytes.
  void check_limits(std::size_t depth) const;
  Value make_container(Value::Kind kind);
  std::vector<Value>& content(Value container) { return containers_[container.number]; }
  /// Bounds the time that shared values can cost a reader.
  void spend(std::size_t effort) const;

  std::string texts_;
  std::vector<std::vector<Value>> containers_;
  Value root_;
  std::size_t values_ = 0;
  mutable std::size_t effort_ = 0;
};

}  // namespace scn::evidence
