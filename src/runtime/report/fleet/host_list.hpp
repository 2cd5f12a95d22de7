#pragma once

#include <string>
#include <string_view>
#include <vector>

// Slurm's notation for many hosts, such as "gpu[001-004,009],login1".
namespace scn {

inline constexpr std::size_t kMostHosts = 100'000;

/// Each host once, in the order given. Commas or white space separate the entries. Throws InputError.
std::vector<std::string> expand_host_list(std::string_view list);

/// The inverse, sorted by name and number.
std::string compress_host_list(const std::vector<std::string>& hosts);

/// Whether a script can pass it to a scheduler as the name of one node.
bool is_plain_host_name(std::string_view name);

}  // namespace scn
