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

/// The length of the address of this family that opens `rest`, or 0.
std::size_t address_length(std::string_view rest, int family) {
  rest = rest.substr(0, INET6_ADDRSTRLEN);
  const auto* const alphabet = family == AF_INET ? "0123456789." : "0123456789abcdefABCDEF:";
  std::string word(rest.substr(0, rest.find_first_not_of(alphabet)));
  if (word.ends_with('.') || (word.ends_with(':') && !word.ends_with("::"))) word.pop_back();
  in6_addr parsed{};
  // Loopback says nothing about a site, and a C++ name such as `add::face` has no digit.
  const bool telling = !word.starts_with("127.") && word != "0.0.0.0" && word.size() > 4 &&
                       word.find_first_of("0123456789") != std::string::npos;
  return telling && ends_word(rest, word.size()) && inet_pton(family, word.c_str(), &parsed) == 1
             ? word.size()
             : 0;
}

std::string stand_in(std::map<std::string, std::size_t>& known, std::string_view kind, std::string word) {
  return strformat("masked-{}-{}", kind, known.try_emplace(std::move(word), known.size() + 1).first->second);
}

}  // namespace

HostMask::HostMask(const std::vector<std::string>& names) {
  for (const std::string& name : names) names_.insert(names_.end(), {lowercase(name), first_label(name)});
  std::erase(names_, "");
  std::sort(names_.begin(), names_.end(), [](const auto& a, const auto& b) { return a.size() > b.size(); });
}

std::size_t HostMask::name_length(std::string_view rest) const {
  for (const std::string& name : names_) {
    if (name.size() <= rest.size() && strncasecmp(rest.data(), name.data(), name.size()) == 0 &&
        ends_word(rest, name.size())) {
      return name.size();
    }
  }
  return 0;
}

std::string HostMask::operator()(std::string_view text) {
  std::string masked;
  while (!text.empty()) {
    std::size_t length = std::max(address_length(text, AF_INET), address_length(text, AF_INET6));
    if (length != 0) {
      masked += stand_in(addresses_, "address", lowercase(text.substr(0, length)));
    } else if (length = name_length(text); length != 0) {
      masked += stand_in(hosts_, "host", first_label(text.substr(0, length)));
    } else {
      // On to the start of the next word.
      while (length < text.size() && is_word_character(text[length])) ++length;
      length = std::min(length + 1, text.size());
      masked += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return masked;
}

}  // namespace scn
