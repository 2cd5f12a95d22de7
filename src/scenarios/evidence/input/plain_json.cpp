#include <nlohmann/json.hpp>

#include "scenarios/evidence/input/plain_data.hpp"
#include "scenarios/evidence/limits.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::evidence {

/// The handler for nlohmann::json::sax_parse.
class JsonReader {
 public:
  using Value = PlainData::Value;

  explicit JsonReader(PlainData& data) : data_(data) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return number_integer(value ? 1 : 0); }
  bool number_integer(std::int64_t value) { return add({Value::Kind::integer, 0, value}); }
  bool number_unsigned(std::uint64_t value) { return number_integer(static_cast<std::int64_t>(value)); }
  /// Tools that keep all numbers as doubles write whole ones this way.
  bool number_float(double value, const std::string& /*spelling*/) {
    return std::abs(value) < 9e18 ? number_integer(static_cast<std::int64_t>(value)) : null();
  }
  bool binary(const nlohmann::json::binary_t& /*bytes*/) { return null(); }
  bool key(const std::string& text) { return string(text); }
  bool string(const std::string& text) {
    const auto offset = static_cast<std::int64_t>(data_.texts_.size());
    data_.texts_ += text;
    return add({Value::Kind::text, static_cast<std::uint32_t>(text.size()), offset});
  }
  bool start_object(std::size_t /*size*/) { return open(Value::Kind::dict); }
  bool start_array(std::size_t /*size*/) { return open(Value::Kind::list); }
  bool end_object() { return end_array(); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    throw InputError(strformat("a JSON dump that is cut or damaged at byte {}", position));
  }

 private:
  bool add(Value value) {
    if (open_.empty()) {
      data_.root_ = value;
    } else {
      data_.content(open_.back()).push_back(value);
    }
    return true;
  }

  bool open(Value::Kind kind) {
    const Value container = data_.make_container(kind);
    add(container);
    open_.push_back(container);
    return true;
  }

  PlainData& data_;
  std::vector<Value> open_;
};

PlainData PlainData::from_json(std::string_view text) {
  PlainData data;
  std::size_t depth = 0;
  bool quoted = false;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    const char c = *at;
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\' && at + 1 < end) ++at;
    } else if (c == ']' || c == '}') {
      if (depth > 0) --depth;
    } else if (c == '[' || c == '{' || c == ',' || c == ':') {  // one of these precedes each value
      if (c == '[' || c == '{') ++depth;
      ++data.values_;
      data.check_limits(depth);
    }
  }
  JsonReader reader(data);
  nlohmann::json::sax_parse(text, &reader);
  return data;
}

}  // namespace scn::evidence
