#pragma once

#include "runtime/supervisor/site.hpp"

namespace scn {

/// Every site as one: this process's own, and those of a cluster.
class Sites {
 public:
  /// Throws Unavailable, or InputError; that also if the sites differ in what must be the same.
  explicit Sites(const RunOptions& options);

  [[nodiscard]] const std::vector<Introduction>& introductions() const { return introductions_; }
  [[nodiscard]] std::vector<int> own_pids() const { return own_.pids(); }

  /// An order for each site, or one for all. Their sightings come merged; a silent site raises the alarm.
  Sighting command(const std::vector<Order>& orders);

  /// Why the suite must stop, once any site has said so.
  [[nodiscard]] const std::string& alarm() const { return alarm_; }

 private:
  [[nodiscard]] std::string name_of_site(std::size_t site) const;
  std::string receive(std::size_t site, Duration patience);
  void require_usable(std::size_t site) const;
  void require_agreement(std::size_t site) const;

  const RunOptions& options_;
  Site own_;
  std::vector<Introduction> introductions_;
  std::set<std::size_t> lost_;
  std::string alarm_;
};

}  // namespace scn
