#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Everything here throws InputError naming the file and the cause.
#include "scenarios/support/input_error.hpp"

namespace scn {

/// A write found that the reader has gone, as `head` does.
class ClosedPipe : public InputError {
 public:
  using InputError::InputError;
};

/// The bytes of a file, or of standard input for "-".
std::string read_file(const std::string& path, std::size_t max_bytes);

/// UTF-8 with "\n" line ends, from UTF-8 or UTF-16 with any line ends, with or without a byte-order mark.
std::string decode_text(std::string_view bytes, const std::string& name);

/// Readers see the old content or the new, never a part. "-" is standard output.
void write_file(const std::string& path, std::string_view content);

/// Refuses now a path that write_file would refuse later.
void require_writable(const std::string& path);

}  // namespace scn
