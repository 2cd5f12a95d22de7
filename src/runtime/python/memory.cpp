#include "runtime/python/memory.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace scn::python {

const ProcessMemory::Block& ProcessMemory::block_at(Address start) {
  const auto [entry, is_new] = blocks_.try_emplace(start);
  const iovec to{entry->second.data(), sizeof(Block)};
  const iovec from{reinterpret_cast<void*>(start), sizeof(Block)};
  if (!is_new || process_vm_readv(pid_, &to, 1, &from, 1, 0) == sizeof(Block)) return entry->second;
  const int error = errno;
  blocks_.erase(entry);
  if (error == EFAULT) throw Unreadable("a pointer leads to no memory");
  throw std::system_error(error, std::generic_category());
}

void ProcessMemory::read(Address from, void* to, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t offset = (from + done) % sizeof(Block);
    const std::size_t part = std::min(bytes - done, sizeof(Block) - offset);
    std::copy_n(block_at(from + done - offset).begin() + offset, part, static_cast<char*>(to) + done);
    done += part;
  }
}

}  // namespace scn::python
