#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace scn::evidence {

/// A file's content, a block at a time. Errors are InputError with the cause; the caller adds the name.
class ByteSource {
 public:
  ByteSource() = default;
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// Empty at the end. Valid until the next call.
  std::string_view next();
  /// What next() will return. The first block is long enough to tell the format by.
  std::string_view peek();
  /// Whether compressed data stopped early. Known at the end.
  [[nodiscard]] virtual bool damaged() const { return false; }

 private:
  virtual std::string_view read() = 0;

  std::string_view block_;
  bool peeked_ = false;
};

/// "-" is standard input.
std::unique_ptr<ByteSource> file_source(const std::string& path);

/// `bytes` must outlive the source.
std::unique_ptr<ByteSource> memory_source(std::string_view bytes);

/// Undoes gzip, then UTF-16, where the content is either.
std::unique_ptr<ByteSource> decoded(std::unique_ptr<ByteSource> source);

}  // namespace scn::evidence
