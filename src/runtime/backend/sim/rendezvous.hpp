#pragma once

#include <unistd.h>

#include <atomic>
#include <string>
#include <utility>

namespace scn::sim {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

struct Seat {
  int ranks = 0;
  int rank = 0;
};

/// Waits until every rank, in any process of this user on this host, has called with the same name, and gives
/// each the same anonymous file of `bytes` zeros. The name is free again by the time any of them returns.
/// They meet at an abstract socket, so nothing is left behind however they die. Throws CallError.
Descriptor meet(const std::string& name, Seat seat, std::size_t bytes, const std::atomic<bool>& cancelled);

}  // namespace scn::sim
