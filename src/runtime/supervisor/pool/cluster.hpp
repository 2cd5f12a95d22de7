#pragma once

#include <stdexcept>
#include <string>

#include "scenarios/support/units.hpp"

namespace scn {

/// Another supervisor has left, or did not answer in time.
class ClusterError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Messages between the supervisors that a launcher started. The first one runs the suite and gives the
/// others their requests.
class Cluster {
 public:
  virtual ~Cluster() = default;

  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int index() const = 0;
  /// Never waits. An empty message says that the sender has left.
  virtual void send(int to, std::string message) = 0;
  /// Throws ClusterError once `timeout` is over.
  virtual std::string receive(int from, Duration timeout) = 0;
};

}  // namespace scn
