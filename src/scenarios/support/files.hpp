#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <system_error>

#include "scenarios/support/input_error.hpp"

// Everything here throws InputError naming the file and the cause.
namespace scn {

/// The system refused a read or a write.
class FileError : public InputError {
 public:
  FileError(std::string_view action, const std::string& path, int error);

  [[nodiscard]] std::error_code code() const { return code_; }
  /// Whether the path would be wrong on any machine, and not only on one whose disk is full or out of reach.
  [[nodiscard]] bool is_wrong_path() const;

 private:
  std::error_code code_;
};

/// The bytes of a file, or of standard input for "-".
std::string read_file(const std::string& path, std::size_t max_bytes);

/// Readers see the old content or the new, never a part. "-" is standard output.
void write_file(const std::string& path, std::string_view content);

bool is_folder(const std::string& path);

/// Refuses now a path that write_file would refuse later.
void require_writable(const std::string& path);

}  // namespace scn
