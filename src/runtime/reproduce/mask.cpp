#include "runtime/reproduce/mask.hpp"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <cctype>

#include "scenarios/support/text.hpp"

namespace scn {
namespace {

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }
bool ends_word(std::string_view rest, std::size_t length) {
  return length == rest.size() || !is_word_character(rest[length]);
}

std::string first_label(std::string_view name) { return lowercase(name.substr(0, name.find('.'))); }

/// The length of the longest address that opens `rest`, or 0. A port or a process id may follow it.
std::size_t address_length(std::string_view rest) {
  const std::string_view head = rest.substr(0, INET6_ADDRSTRLEN);
  for (std::string word(head.substr(0, head.find_first_not_of("0123456789abcdefABCDEF:."))); word.size() > 4;
       word.pop_back()) {
    in6_addr parsed{};
    const int family = word.find(':') == std::string::npos ? AF_INET : AF_INET6;
    if (!ends_word(rest, word.size()) || inet_pton(family, word.c_str(), &parsed) != 1) continue;
    // Loopback says nothing about a site, and a C++ name such as `add::face` has no digit.
    const bool telling = !word.starts_with("127.") && word != "0.0.0.0" &&
                         word.find_first_of("0123456789") != std::string::npos;
    return telling ? word.size() : 0;
  }
  return 0;
}

/// The length of the domain that opens `rest`, or 0. One label is more likely an extension, and a last one of
/// digits a port or a process id.
std::size_t domain_length(std::string_view rest) {
  std::size_t length = 0;
  for (std::size_t end = 0, labels = 1; rest.substr(end).starts_with('.'); ++labels) {
    const std::size_t start = ++end;
    while (end < rest.size() && (is_word_character(rest[end]) || rest[end] == '-')) ++end;
    if (end == start) break;
    if (labels > 1 && std::isalpha(static_cast<unsigned char>(rest[start])) != 0) length = end;
  }
  return length;
}

/// Also after an escape of JSON or gdb, such as \n or \000, whose last character is no part of the next word.
bool starts_word(std::string_view before) {
  if (before.empty() || !is_word_character(before.back())) return true;
  const auto after = [&](std::size_t length, std::string_view kinds) {
    return before.size() >= length && before[before.size() - length] == '\\' &&
           kinds.find(before[before.size() - length + 1]) != std::string_view::npos;
  };
  return after(2, "bfnrt") || after(4, "0123") || after(6, "u");
}

std::string stand_in(std::map<std::string, std::size_t>& known, std::string_view kind, std::string word) {
  return strformat("masked-{}-{}", kind, known.try_emplace(std::move(word), known.size() + 1).first->second);
}

}  // namespace

HostMask::HostMask(const std::vector<std::string>& names) {
  for (const std::string& name : names) names_.insert(names_.end(), {lowercase(name), first_label(name)});
  std::erase(names_, "");
  std::ranges::sort(names_, [](const auto& a, const auto& b) { return a.size() > b.size(); });
}

std::size_t HostMask::name_length(std::string_view rest) const {
  for (const std::string& name : names_) {
    if (name.size() <= rest.size() && strncasecmp(rest.data(), name.data(), name.size()) == 0 &&
        ends_word(rest, name.size())) {
      return name.size() + domain_length(rest.substr(name.size()));
    }
  }
  return 0;
}

std::string HostMask::operator()(std::string_view text) {
  std::string masked;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const bool at_word = starts_word(text.substr(0, at));
    if (const std::size_t address = at_word ? address_length(rest) : 0; address != 0) {
      masked += stand_in(addresses_, "address", lowercase(rest.substr(0, address)));
      at += address;
    } else if (const std::size_t name = at_word ? name_length(rest) : 0; name != 0) {
      masked += stand_in(hosts_, "host", first_label(rest.substr(0, name)));
      at += name;
    } else {
      masked += text[at++];
    }
  }
  return masked;
}

}  // namespace scn
