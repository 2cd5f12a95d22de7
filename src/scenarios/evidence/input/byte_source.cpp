#include "scenarios/evidence/input/byte_source.hpp"

#include <unistd.h>
#include <zlib.h>

#include <array>
#include <memory>
#include <system_error>

#include "scenarios/support/input_error.hpp"

namespace scn::evidence {
namespace {

ByteSource::Reader open_file(const std::string& path) {
  auto* const opened = path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe");
  if (opened == nullptr) throw InputError(std::generic_category().message(errno));
  return [file = std::shared_ptr<gzFile_s>(opened, gzclose)](std::span<char> buffer) -> std::ptrdiff_t {
    const int bytes = gzread(file.get(), buffer.data(), static_cast<unsigned>(buffer.size()));
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) throw InputError(std::generic_category().message(errno));
    return bytes <= 0 && status != Z_OK ? -1 : bytes;
  };
}

}  // namespace

ByteSource::ByteSource(const std::string& path) : ByteSource(open_file(path)) {}

ByteSource::ByteSource(Reader reader) : reader_(std::move(reader)) {
  read_ahead();
  if (is_utf16(ahead_)) ahead_ = decoder_.emplace().decode(ahead_);
}

void ByteSource::read_ahead() {
  constexpr std::size_t kBlockBytes = 256U << 10U;
  std::array<char, kBlockBytes / 4>
      buffer;  // NOLINT(*-member-init): clearing it would cost more than a small file
  ahead_.clear();
  while (reader_ && ahead_.size() < kBlockBytes) {
    const std::ptrdiff_t bytes = reader_(buffer);
    if (bytes > 0) ahead_.append(buffer.data(), bytes);
    if (bytes <= 0) reader_ = nullptr;
    damaged_ = bytes < 0;
  }
  if (decoder_) ahead_ = decoder_->decode(ahead_);
}

std::string_view ByteSource::next() {
  current_.swap(ahead_);
  read_ahead();
  return current_;
}

}  // namespace scn::evidence
