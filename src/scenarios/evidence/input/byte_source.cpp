#include "scenarios/evidence/input/byte_source.hpp"

#include <unistd.h>

#include <system_error>

#include "scenarios/support/input_error.hpp"

namespace scn::evidence {

ByteSource::ByteSource(const std::string& path)
    : file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) throw InputError(std::generic_category().message(errno));
  read_ahead();
  if (is_utf16(ahead_)) ahead_ = decoder_.emplace().decode(ahead_);
}

void ByteSource::read_ahead() {
  constexpr unsigned kBlockBytes = 256U << 10U;
  ahead_.resize(kBlockBytes);
  ahead_.resize(std::max(gzread(file_.get(), ahead_.data(), kBlockBytes), 0));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) throw InputError(std::generic_category().message(errno));
  damaged_ |= status != Z_OK;
  if (decoder_) ahead_ = decoder_->decode(ahead_);
}

std::string_view ByteSource::next() {
  current_.swap(ahead_);
  read_ahead();
  return current_;
}

}  // namespace scn::evidence
