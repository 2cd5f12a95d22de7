#pragma once

#include <array>
#include <map>
#include <stdexcept>

#include "runtime/python/layout.hpp"

namespace scn::python {

/// The memory cannot be read, or does not hold what an interpreter's would.
class Unreadable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An interpreter's memory. No address makes a read crash.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Throws Unreadable.
  virtual void read(Address from, void* to, std::size_t bytes) = 0;

  template <class Value>
  Value load(Address from) {
    Value value{};
    read(from, &value, sizeof value);
    return value;
  }
};

/// The memory of a running process, which may be the caller's own. Reading does not stop that process. Each
/// block is copied once, so a later look needs a new object.
class ProcessMemory : public Memory {
 public:
  explicit ProcessMemory(int pid) : pid_(pid) {}

  /// It throws std::system_error if the process has ended, or if the system denies the read.
  void read(Address from, void* to, std::size_t bytes) override;

 private:
  using Block = std::array<char, 2048>;

  const Block& block_at(Address start);

  int pid_;
  std::map<Address, Block> blocks_;
};

}  // namespace scn::python
