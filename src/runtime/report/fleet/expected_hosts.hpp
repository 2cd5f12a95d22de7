#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scenarios/support/text.hpp"

namespace scn {

/// The hosts that should have a report. A scheduler's name often lacks the domain that a host gives itself.
class ExpectedHosts {
 public:
  explicit ExpectedHosts(const std::vector<std::string>& hosts) : silent_(hosts.begin(), hosts.end()) {
    for (const std::string& host : hosts) {
      by_name_[lowercase(host)] = host;
      by_short_name_.emplace(short_name(host), host);
    }
  }

  /// Returns the name under which the host is expected, or its own if it is not.
  std::string heard_from(const std::string& host) {
    const std::string expected = expected_name(host);
    silent_.erase(expected);
    if (expected.empty() && !by_name_.empty()) strangers_.push_back(host);
    return expected.empty() ? host : expected;
  }

  [[nodiscard]] bool awaits(const std::string& host) const { return silent_.contains(expected_name(host)); }
  [[nodiscard]] bool any_heard() const { return silent_.size() < by_name_.size(); }
  [[nodiscard]] const std::set<std::string>& silent() const { return silent_; }
  /// The hosts that reported, though the list lacks them.
  [[nodiscard]] const std::vector<std::string>& strangers() const { return strangers_; }

 private:
  static std::string short_name(const std::string& host) { return lowercase(host.substr(0, host.find('.'))); }

  [[nodiscard]] std::string expected_name(const std::string& host) const {
    for (const std::string& name : {lowercase(host), short_name(host)}) {
      if (by_name_.contains(name)) return by_name_.at(name);
    }
    return by_short_name_.count(lowercase(host)) == 1 ? by_short_name_.find(lowercase(host))->second : "";
  }

  std::set<std::string> silent_;
  std::vector<std::string> strangers_;
  std::map<std::string, std::string> by_name_;
  std::multimap<std::string, std::string> by_short_name_;
};

}  // namespace scn
