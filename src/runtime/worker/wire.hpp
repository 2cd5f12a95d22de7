#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

// Bytes for messages between processes of one build. A type takes part by being trivially copyable, by being
// a container of such types, or through an overload `fields(T&)` that ties its members.
namespace scn::wire {

template <class T>
concept Plain = std::is_trivially_copyable_v<T>;

template <class T>
concept Map = requires {
  typename T::mapped_type;
};

template <class T>
concept Sequence = requires(T& value) {
  value.resize(0);
};

template <class T>
void put(std::string& bytes, const T& value) {
  if constexpr (Plain<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    put(bytes, value.size());
    bytes += value;
  } else if constexpr (Map<T>) {
    put(bytes, value.size());
    for (const auto& [key, mapped] : value) put(bytes, key), put(bytes, mapped);
  } else if constexpr (Sequence<T>) {
    put(bytes, value.size());
    for (const auto& element : value) put(bytes, element);
  } else {
    std::apply([&](const auto&... members) { (put(bytes, members), ...); }, fields(const_cast<T&>(value)));
  }
}

inline std::string_view cut(std::string_view& bytes, std::size_t size) {
  if (bytes.size() < size) throw std::runtime_error("a message from another process was cut short");
  return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

template <class T>
T take(std::string_view& bytes) {
  T value{};
  if constexpr (Plain<T>) {
    std::memcpy(&value, cut(bytes, sizeof value).data(), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = cut(bytes, take<std::size_t>(bytes));
  } else if constexpr (Map<T>) {
    for (auto left = take<std::size_t>(bytes); left > 0; --left) {
      auto& mapped = value[take<typename T::key_type>(bytes)];
      mapped = take<typename T::mapped_type>(bytes);
    }
  } else if constexpr (Sequence<T>) {
    for (auto left = take<std::size_t>(bytes); left > 0; --left) {
      value.push_back(take<typename T::value_type>(bytes));
    }
  } else {
    std::apply([&]<class... Members>(Members&... members) { ((members = take<Members>(bytes)), ...); },
               fields(value));
  }
  return value;
}

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  put(bytes, value);
  return bytes;
}

template <class T>
T decode(std::string_view bytes) {
  return take<T>(bytes);
}

}  // namespace scn::wire

/// Defines fields() for an aggregate. The binding stops compiling when a member is added and not listed.
#define SCN_WIRE_FIELDS(Type, ...)  \
  inline auto fields(Type& whole) { \
    auto& [__VA_ARGS__] = whole;    \
    return std::tie(__VA_ARGS__);   \
  }
