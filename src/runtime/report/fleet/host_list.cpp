#include "runtime/report/fleet/host_list.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kMostDigits = 9;
constexpr std::size_t kLongestName = 253;

using Names = std::vector<std::string>;

void require_few_enough(std::size_t hosts) {
  if (hosts > kMostHosts) throw InputError(strformat("more hosts than the limit of {}", kMostHosts));
}

bool is_number(std::string_view text) {
  return !text.empty() && text.size() <= kMostDigits &&
         text.find_first_not_of(kDigits) == std::string_view::npos;
}

/// What stands between brackets, such as "001-004,009". A range keeps the width of its first number.
Names expand_numbers(std::string_view ranges) {
  Names numbers;
  for (const std::string_view range : split(ranges, ',')) {
    const std::size_t dash = range.find('-');
    const std::string first(trim(range.substr(0, dash)));
    const std::string last(dash == std::string_view::npos ? first : trim(range.substr(dash + 1)));
    if (!is_number(first) || !is_number(last) || std::stoul(last) < std::stoul(first))
      throw InputError(strformat("'{}' is not a number or a rising range such as 001-064", printable(range)));
    require_few_enough(numbers.size() + std::stoul(last) - std::stoul(first) + 1);
    for (std::size_t number = std::stoul(first); number <= std::stoul(last); ++number)
      numbers.push_back(strformat("{:0{}}", number, first.size()));
  }
  if (numbers.empty()) throw InputError("there is nothing between the brackets");
  return numbers;
}

Names every_combination(const Names& starts, const Names& ends) {
  require_few_enough(starts.size() * ends.size());
  if (starts.front().size() + ends.front().size() > kLongestName)
    throw InputError("a host's name is too long");
  Names names;
  for (const std::string& start : starts) {
    for (const std::string& end : ends) names.push_back(start + end);
  }
  return names;
}

/// Expands the entry that `list` starts with, and removes it.
Names take_entry(std::string_view& list) {
  Names names{""};
  for (;;) {
    const std::size_t stop = std::min(list.find_first_of("[, \t\r\n"), list.size());
    names = every_combination(names, {std::string(list.substr(0, stop))});
    const bool opens = list.substr(stop).starts_with('[');
    list.remove_prefix(std::min(stop + 1, list.size()));
    if (!opens) return names;
    const std::size_t close = list.find(']');
    if (close == std::string_view::npos) throw InputError("a '[' is never closed");
    names = every_combination(names, expand_numbers(list.substr(0, close)));
    list.remove_prefix(close + 1);
  }
}

/// `numbers` are by value, each with its digits as they were written.
std::string compress_numbers(const std::set<std::pair<std::size_t, std::string>>& numbers) {
  Names ranges;
  std::string first;
  std::string next;
  for (const auto& [value, digits] : numbers) {
    if (digits == next) {
      ranges.back() = strformat("{}-{}", first, digits);
    } else {
      ranges.push_back(first = digits);
    }
    next = strformat("{:0{}}", value + 1, first.size());
  }
  return numbers.size() == 1 ? first : '[' + join(ranges, ",") + ']';
}

}  // namespace

bool is_plain_host_name(std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  // To scontrol, ALL is every node.
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, allowed) &&
         lowercase(name) != "all";
}

std::vector<std::string> expand_host_list(std::string_view list) {
  Names hosts;
  std::set<std::string> seen;
  for (std::size_t expanded = 0; !list.empty();) {
    for (const std::string& host : take_entry(list)) {
      if (host.empty()) continue;
      if (!is_plain_host_name(host))
        throw InputError(strformat("'{}' is not a host's name", printable(host)));
      require_few_enough(++expanded);
      if (seen.insert(host).second) hosts.push_back(host);
    }
  }
  if (hosts.empty()) throw InputError("the list is empty");
  return hosts;
}

std::string compress_host_list(const std::vector<std::string>& hosts) {
  // By the text before and after a name's last number. A name with no number has an entry of its own.
  std::map<std::tuple<std::string, std::string, bool>, std::set<std::pair<std::size_t, std::string>>>
      families;
  for (const std::string& host : hosts) {
    const std::size_t end = host.find_last_of(kDigits) + 1;
    const std::size_t begin = end == 0 ? 0 : host.find_last_not_of(kDigits, end - 1) + 1;
    if (const std::string digits = host.substr(begin, end - begin); is_number(digits)) {
      families[{host.substr(0, begin), host.substr(end), true}].emplace(std::stoul(digits), digits);
    } else {
      families[{host, "", false}];
    }
  }
  Names entries;
  for (const auto& [family, numbers] : families) {
    const auto& [before, after, numbered] = family;
    entries.push_back(numbered ? strformat("{}{}{}", before, compress_numbers(numbers), after) : before);
  }
  return join(entries, ",");
}

}  // namespace scn
