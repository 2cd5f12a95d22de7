#include "scenarios/evidence/byte_source.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "scenarios/support/encoding.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::evidence {
namespace {

constexpr std::size_t kBlockBytes = 256U << 10U;

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path)
      : file_(path == "-" ? stdin : std::fopen(path.c_str(), "rbe")) {
    if (file_ == nullptr) fail();
  }
  ~FileSource() override {
    if (file_ != stdin) (void)std::fclose(file_);
  }

 private:
  [[noreturn]] static void fail() { throw InputError(std::generic_category().message(errno)); }

  std::string_view read() override {
    const std::size_t got = std::fread(buffer_.data(), 1, buffer_.size(), file_);
    if (std::ferror(file_) != 0) fail();
    return {buffer_.data(), got};
  }

  std::string buffer_ = std::string(kBlockBytes, '\0');
  std::FILE* file_;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : rest_(bytes) {}

 private:
  std::string_view read() override {
    const std::string_view block = rest_.substr(0, kBlockBytes);
    rest_.remove_prefix(block.size());
    return block;
  }

  std::string_view rest_;
};

class GzipSource final : public ByteSource {
 public:
  explicit GzipSource(std::unique_ptr<ByteSource> packed) : packed_(std::move(packed)) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

  [[nodiscard]] bool damaged() const override { return status_ != Z_STREAM_END; }

 private:
  std::string_view read() override {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = static_cast<uInt>(buffer_.size());
    while (stream_.avail_out != 0 && (status_ == Z_OK || status_ == Z_STREAM_END)) {
      if (stream_.avail_in == 0) {
        const std::string_view block = packed_->next();
        stream_.next_in = reinterpret_cast<const Bytef*>(block.data());
        stream_.avail_in = static_cast<uInt>(block.size());
      }
      if (status_ == Z_STREAM_END) {
        if (stream_.avail_in == 0) break;
        inflateReset(&stream_);  // `cat a.gz b.gz` is one valid file
      }
      status_ = inflate(&stream_, Z_NO_FLUSH);
    }
    return {buffer_.data(), buffer_.size() - stream_.avail_out};
  }

  std::unique_ptr<ByteSource> packed_;
  std::string buffer_ = std::string(kBlockBytes, '\0');
  z_stream stream_{};
  int status_ = Z_OK;
};

/// All that NCCL and PyTorch write and we need is ASCII, so other characters become '?'.
class Utf16Source final : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> wide, std::size_t low_byte)
      : wide_(std::move(wide)), low_(low_byte) {}

  [[nodiscard]] bool damaged() const override { return wide_->damaged(); }

 private:
  std::string_view read() override {
    const std::string_view block = wide_->next();  // only the last block can have an odd size
    narrow_.clear();
    for (std::size_t at = 0; at + 1 < block.size(); at += 2) {
      const unsigned code = static_cast<unsigned char>(block[at + low_]) +
                            256U * static_cast<unsigned char>(block[at + 1 - low_]);
      const bool blank = code == 0xa0 || code == 0xfeff;
      narrow_ += blank ? ' ' : code < 0x80 ? static_cast<char>(code) : '?';
    }
    return narrow_;
  }

  std::unique_ptr<ByteSource> wide_;
  std::size_t low_;
  std::string narrow_;
};

}  // namespace

std::string_view ByteSource::peek() {
  if (!peeked_) block_ = read();
  peeked_ = true;
  return block_;
}

std::string_view ByteSource::next() {
  const std::string_view block = peek();
  peeked_ = false;
  return block;
}

std::unique_ptr<ByteSource> file_source(const std::string& path) {
  return std::make_unique<FileSource>(path);
}

std::unique_ptr<ByteSource> memory_source(std::string_view bytes) {
  return std::make_unique<MemorySource>(bytes);
}

std::unique_ptr<ByteSource> decoded(std::unique_ptr<ByteSource> source) {
  if (source->peek().starts_with("\x1f\x8b")) source = std::make_unique<GzipSource>(std::move(source));
  if (const auto order = utf16_order(source->peek()))
    return std::make_unique<Utf16Source>(std::move(source), *order == std::endian::little ? 0 : 1);
  return source;
}

}  // namespace scn::evidence
