#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "scenarios/support/input_error.hpp"

// Everything here throws InputError naming the file and the cause.
namespace scn {

/// A write found that the reader has gone, as `head` does.
class ClosedPipe : public InputError {
 public:
  using InputError::InputError;
};

/// The bytes of a file, or of standard input for "-".
std::string read_file(const std::string& path, std::size_t max_bytes);

/// Readers see the old content or the new, never a part. "-" is standard output.
void write_file(const std::string& path, std::string_view content);

bool is_folder(const std::string& path);

/// Refuses now a path that write_file would refuse later.
void require_writable(const std::string& path);

}  // namespace scn
