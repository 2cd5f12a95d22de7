#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

namespace scn {

/// Reserves room, in huge pages where the kernel offers them. A walk of the wait graph hops between thousands
/// of ranks' parts of each array, and with small pages spends most of its time on address translation.
template <class T>
void reserve_large(std::vector<T>& array, std::size_t size) {
  constexpr std::uintptr_t kHugePage = 2U << 20U;
  array.reserve(size);
  const auto begin = reinterpret_cast<std::uintptr_t>(array.data());
  const std::uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage;
  const std::uintptr_t end = (begin + size * sizeof(T)) / kHugePage * kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}

}  // namespace scn
