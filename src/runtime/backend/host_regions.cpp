#include "runtime/backend/host_regions.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/backend/contribution.hpp"

namespace scn {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of its word");

/// The bytes of a region that can be handled a word at a time.
std::uint64_t whole_words(const Region& region) {
  return region.pattern.recipe == Recipe::result ? region.count * region.pattern.format.bytes / 8 * 8 : 0;
}

template <class Element>
void fill_elements(const Region& region, std::uint64_t first) {
  const Pattern pattern = region.pattern;
  for (std::uint64_t index = first; index < region.count; ++index) {
    const auto element = static_cast<Element>(element_of(pattern, index));
    std::memcpy(static_cast<Element*>(region.address) + index, &element, sizeof element);
  }
}

void fill(const Region& region) {
  const Pattern pattern = region.pattern;
  const std::uint64_t end = whole_words(region);
  for (std::uint64_t at = 0; at < end; at += 8) {
    const std::uint64_t word = result_bytes(pattern, at);
    std::memcpy(static_cast<char*>(region.address) + at, &word, 8);
  }
  switch (pattern.format.bytes) {
    case 1: return fill_elements<std::uint8_t>(region, end);
    case 2: return fill_elements<std::uint16_t>(region, end / 2);
    case 4: return fill_elements<std::uint32_t>(region, end / 4);
    default: return fill_elements<std::uint64_t>(region, end / 8);
  }
}

WrongElement verify(const Region& region) {
  const Pattern pattern = region.pattern;
  const auto* const bytes = static_cast<const char*>(region.address);
  const std::uint64_t size = pattern.format.bytes;
  WrongElement found;
  const auto check_elements = [&](std::uint64_t first, std::uint64_t end) {
    for (std::uint64_t index = first; index < end; ++index) {
      std::uint64_t actual = 0;
      std::memcpy(&actual, bytes + index * size, size);
      if (actual == element_of(pattern, index) || found.wrong++ != 0) continue;
      found.index = index;
      found.actual = actual;
    }
  };
  const std::uint64_t end = whole_words(region);
  for (std::uint64_t at = 0; at < end; at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + at, 8);
    if (word != result_bytes(pattern, at)) check_elements(at / size, (at + 8) / size);
  }
  check_elements(end / size, region.count);
  return found;
}

}  // namespace

void fill_on_host(std::span<const Region> regions) { std::ranges::for_each(regions, fill); }

std::vector<WrongElement> verify_on_host(std::span<const Region> regions) {
  std::vector<WrongElement> wrong;
  for (std::size_t index = 0; index < regions.size(); ++index) {
    WrongElement found = verify(regions[index]);
    found.region = index;
    if (found.wrong != 0) wrong.push_back(found);
  }
  return wrong;
}

}  // namespace scn
